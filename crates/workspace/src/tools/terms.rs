//! What holds for one call of a tool, and may differ for the next.

use journal::hosts::HostPattern;
use journal::seen::Expected;

#[derive(Default)]
pub struct Terms {
    pub expected: Expected,
    /// Those that were approved for this call. They stay open for a job that it starts.
    pub hosts: Vec<HostPattern>,
    /// Whether the model that made the call takes images.
    pub takes_images: bool,
    /// A rule, a hook or a person has judged the call's URL, and would not see where a redirect leads.
    pub is_url_judged: bool,
}
