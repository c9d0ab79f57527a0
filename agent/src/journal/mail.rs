//! What waits in a run's inbox until its owner moves it into the journal. This too is stored.

use serde::{Deserialize, Serialize};

use super::End;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mail {
    Steer { message: String, interrupt: bool },
    Stop(End),
}

/// Rises in the order of posting. The default is below every letter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LetterId(pub i64);

#[derive(Clone, Debug)]
pub struct Letter {
    pub id: LetterId,
    pub mail: Mail,
}
