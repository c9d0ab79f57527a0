//! The plan that a run's model keeps.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words;

words! {
    PlanStatus {
        Pending = "pending",
        InProgress = "in_progress",
        Completed = "completed",
    }
}

/// One step of a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlanItem {
    /// One line, of up to 200 characters.
    pub content: String,
    pub status: PlanStatus,
}

impl PlanItem {
    pub fn is_completed(&self) -> bool {
        self.status == PlanStatus::Completed
    }
}
