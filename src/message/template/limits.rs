//! The limits of templates. Gmail cuts an email short at 102 KB, so real ones are far below them.

/// Of all its parts and variables together.
pub const MAX_SOURCE: usize = 512 << 10;
pub const MAX_TAGS: usize = 10_000;
pub const MAX_DEPTH: usize = 32;
pub const MAX_PARTIALS: usize = 50;
/// These two are for one request, which may be a batch.
pub const MAX_STEPS: usize = 5_000_000;
pub const MAX_OUTPUT: usize = 25 << 20;
