//! The addresses and paths in the text of a setting, whatever its format.

use std::path::Path;

use journal::hosts::HostPattern;

/// What ends an address, besides white space.
const QUOTES: [char; 4] = ['"', '\'', '<', '>'];
/// Go and uv write lists with these.
const SEPARATORS: [char; 2] = [',', '|'];

/// `text` without the user, password, query and tokens of any URL in it. An SSH user is no secret, and stays.
pub fn without_credentials(text: &str) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("://") {
        kept.extend([before, "://"]);
        // A password may hold any sign but these.
        let authority =
            after.split(|c: char| c.is_whitespace() || matches!(c, '/' | '"' | '<')).next().unwrap_or_default();
        let user = authority.rfind('@').map_or("", |at| &authority[..=at]);
        rest = if before.ends_with("ssh") && !user.contains(':') { after } else { &after[user.len()..] };
        let (address, following) = rest.split_at(rest.find(ends_address).unwrap_or(rest.len()));
        let parts = address.split('?').next().unwrap_or_default().split('/');
        kept.push_str(&parts.map(|part| if is_token(part) { "TOKEN" } else { part }).collect::<Vec<_>>().join("/"));
        rest = following;
    }
    kept + rest
}

/// Some registries take a token as a part of the path. Unlike a name, it is long and hexadecimal, or keeps changing
/// between small letters, capitals and digits.
fn is_token(part: &str) -> bool {
    let (bytes, kind) = (part.as_bytes(), |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase()));
    let changes = bytes.windows(2).filter(|pair| kind(pair[0]) != kind(pair[1])).count();
    let is_random = bytes.len() >= 16 && 5 * changes >= 2 * bytes.len() && !part.contains(['.', ':']);
    is_random && bytes.iter().any(u8::is_ascii_uppercase)
        || bytes.len() >= 32 && bytes.iter().all(u8::is_ascii_hexdigit)
}

/// The host and port of each HTTP address.
pub fn hosts(text: &str) -> Vec<HostPattern> {
    let host = |word: &str| HostPattern::of_url(&word[word.find("http://").or_else(|| word.find("https://"))?..]);
    without_credentials(text).split(ends_address).filter_map(host).collect()
}

/// The paths that are absolute or start with `~`.
pub fn paths(text: &str) -> impl Iterator<Item = &Path> {
    let words = text.split(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '>' | '=' | ',' | '|'));
    let words =
        words.filter_map(|word| word.split('<').next()).map(|word| word.strip_prefix("file://").unwrap_or(word));
    words.filter(|word| word.starts_with('/') || word.starts_with("~/")).map(Path::new)
}

fn ends_address(c: char) -> bool {
    c.is_whitespace() || QUOTES.contains(&c) || SEPARATORS.contains(&c)
}
