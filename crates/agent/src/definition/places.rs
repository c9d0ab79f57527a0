//! The folders that hold agents and skills, in the order in which they are searched.

use std::path::{Path, PathBuf};

/// One kind of file, and the names of its folders.
pub struct Kind {
    plural: &'static str,
    singular: &'static str,
}

pub const AGENTS: Kind = Kind { plural: "agents", singular: "agent" };
pub const SKILLS: Kind = Kind { plural: "skills", singular: "skill" };

impl Kind {
    /// Its folders in one folder of a project. New files go into the first.
    pub fn in_project(&self, base: &Path) -> Vec<PathBuf> {
        let plural = [".pi", ".agents", ".claude", ".opencode"].map(|tool| base.join(tool).join(self.plural));
        plural.into_iter().chain([base.join(".opencode").join(self.singular)]).collect()
    }

    pub fn of_server(&self, server_home: &Path) -> PathBuf {
        server_home.join(self.plural)
    }

    pub fn of_user(&self, server_home: &Path, user_home: Option<&Path>) -> Vec<PathBuf> {
        let personal = user_home.into_iter().flat_map(|home| [home.join(".pi/agent"), home.join(".claude")]);
        [self.of_server(server_home)].into_iter().chain(personal.map(|tool| tool.join(self.plural))).collect()
    }
}

/// `name` as one path segment that is safe on any file system. Different names give different segments.
pub fn segment(name: &str) -> String {
    const MAX_BYTES: usize = 100;
    let is_safe = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | '@');
    if name.len() <= MAX_BYTES && !name.is_empty() && !name.starts_with('.') && name.chars().all(is_safe) {
        return name.to_owned();
    }
    let readable = api::text::head(name, MAX_BYTES).replace(|c| !is_safe(c) || c == '.', "-");
    // FNV-1a: the segment names a lasting folder, and the standard hasher may change between releases.
    let hash =
        name.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    format!("{}+{hash:016x}", readable.trim_matches('-'))
}
