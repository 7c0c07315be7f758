//! Sharing what is scarce, so that no project waits for another and a newsletter holds up no login code.
//!
//! [`Shares`] says how much a flow may have, and [`Turns`] who is next. Neither has I/O. A [`Budget`] is both, for
//! tasks to wait on.

mod budget;
mod shares;
mod turns;

use synapsea_core::id::ProjectId;

pub use self::budget::{Budget, Permit};
pub use self::shares::Shares;
pub use self::turns::Turns;

/// The numbers are stored in the database.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::FromRepr)]
#[repr(u8)]
pub enum Class {
    Urgent = 0,
    /// List mail and recovered deliveries, which yield.
    Bulk = 1,
}

/// One project's work of one class.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Flow {
    pub project: ProjectId,
    pub class: Class,
}

impl Flow {
    pub fn urgent(project: ProjectId) -> Self {
        Self { project, class: Class::Urgent }
    }
}
