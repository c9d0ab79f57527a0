//! What is copied of each tool's settings. Every credential here has `SECRET` in it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn copy(in_home: &str, text: &str) -> String {
    let source = SOURCES.iter().find(|source| source.in_home == in_home).unwrap();
    source.format.copy(text, source.keys)
}

#[test]
fn each_format_keeps_its_registries_and_no_credential() {
    let files = [
        (
            ".npmrc",
            "registry=https://u:SECRET@n.test/ # SECRET\n//n.test/:_authToken=SECRET\n@a:registry = https://a.test\n\
             _auth=SECRET\nproxy=http://p.test\n",
            "registry=https://n.test/\n@a:registry = https://a.test\n",
        ),
        (".yarnrc", "\"@a:registry\" \"https://a.test\"\n_password SECRET\n", "\"@a:registry\" \"https://a.test\"\n"),
        (
            ".yarnrc.yml",
            "npmAuthToken: SECRET\nnpmScopes:\n  a:\n    npmAuthToken: SECRET\n    npmRegistryServer: \"https://a.test\"\n  \
             b:\n    npmAuthIdent: SECRET\n",
            "npmScopes:\n  a:\n    npmRegistryServer: \"https://a.test\"\n",
        ),
        (
            ".config/pip/pip.conf",
            "[global]\nproxy =\n  http://SECRET.test\nextra_index_url =\n  https://SECRET@a.test/s\n  https://b.test?k=SECRET\n",
            "[global]\nextra_index_url =\n  https://a.test/s\n  https://b.test\n",
        ),
        (
            ".config/uv/uv.toml",
            "publish-token = 'SECRET'\n[[index]]\nurl = 'https://u:SECRET@a.test'\npassword = 'SECRET'\ndefault = true\n",
            "[[index]]\ndefault = true\nurl = \"https://a.test\"\n",
        ),
        (
            ".cargo/config.toml",
            "env.KEY = 'SECRET'\nregistry.token = 'SECRET'\nregistries.a = { index = 'sparse+https://a.test/', token = 'SECRET' }",
            "[registries.a]\nindex = \"sparse+https://a.test/\"\n",
        ),
        (
            ".config/go/env",
            "GOAUTH=SECRET\nGOPROXY=https://a.test,https://u:SECRET@b.test|direct\n",
            "GOPROXY=https://a.test,https://b.test|direct\n",
        ),
        (
            ".m2/settings.xml",
            "<settings xmlns='http://maven.test'><servers><server><password>SECRET</password></server></servers>\
             <mirrors><!-- SECRET --><mirror><url>https://u:SECRET@a.test/&lt;</url></mirror></mirrors></settings>",
            "<settings>\n<mirrors><mirror><url>https://a.test/&lt;</url>\n</mirror>\n</mirrors>\n</settings>\n",
        ),
        (".gradle/gradle.properties", "repoPassword=SECRET\nrepoUrl=https://a.test\n", "repoUrl=https://a.test\n"),
        (".cargo/config.toml", "[registries\ntoken = 'SECRET'", ""),
    ];
    for (in_home, text, expected) in files {
        assert_eq!(copy(in_home, text), expected, "{in_home}");
    }
}

#[test]
fn registries_are_found_in_any_text() {
    let found =
        addresses::hosts("a=\"sparse+https://A.test/x\",http://u:p@[::1]:81|off name=http://b.test <url>/x</url>");
    assert_eq!(found, ["a.test:443", "[::1]:81", "b.test:80"].map(|host| host.parse::<HostPattern>().unwrap()));
}

#[test]
fn git_settings_are_shared_without_credentials() {
    for key in ["credential.helper", "http.https://a.test/.extraheader", "github.token", "remote.origin.proxy"] {
        assert_eq!(git::shareable(key, "SECRET"), None, "{key}");
    }
    let shared = |key, value| git::shareable(key, value).map(|(key, value)| format!("{key}={value}")).unwrap();
    assert_eq!(shared("remote.o.url", "https://SECRET@a.test/r"), "remote.o.url=https://a.test/r");
    assert_eq!(shared("remote.o.url", "ssh://git@a.test/r"), "remote.o.url=ssh://git@a.test/r");
    assert_eq!(shared("url.https://u:SECRET@a.test/.insteadof", "a:"), "url.https://a.test/.insteadof=a:");
    assert_eq!(shared("branch.token.remote", "origin"), "branch.token.remote=origin");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_password_survives_in_a_list_of_addresses(
        addresses in prop::collection::vec(("[a-z]{0,3}:[a-z@:,|%!'$]{0,4}", "(/[a-z@]{0,3}){0,2}", "[ ,|\n]"), 1..4),
    ) {
        let join = |with_password: bool| -> String {
            let address = |(user, path, separator): &(String, String, String)| match with_password {
                true => format!("https://{user}SECRET@a.test{path}?key=SECRET{separator}"),
                false => format!("https://a.test{path}{separator}"),
            };
            addresses.iter().map(address).collect()
        };
        prop_assert_eq!(without_credentials(&join(true)), join(false));
    }

    #[test]
    fn no_text_makes_a_copy_fail(text in "([ \t\n=:#\\[\\]<>/\"é]|registry|index-url|npmScopes|://){0,30}") {
        for source in &SOURCES {
            let copied = source.format.copy(&text, source.keys);
            prop_assert_eq!(without_credentials(&copied), copied);
        }
    }
}

#[test]
fn a_token_in_an_addresss_path_is_left_out_and_a_name_is_not() {
    let cleaned = |part: &str| super::without_credentials(&format!("https://r.example/{part}/simple/"));
    for token in ["x7Qp2LmV9aTz4KcB", "0123456789abcdef0123456789abcdef"] {
        assert_eq!(cleaned(token), "https://r.example/TOKEN/simple/");
    }
    for name in ["NpmRemoteCache2024", "pypi-remote-virtual", "3f2a9c1e-7b4d-4e8a-9c2f-1a2b3c4d5e6f"] {
        assert!(cleaned(name).contains(name), "{name}");
    }
}
