//! Published templates, compiled. An entry is of one generation of its project's templates, so a change ends them all.

use std::sync::Arc;

use moka::sync::Cache;
use synapsea_core::id::ProjectId;

use crate::message::template::Assembled;
use crate::store::emails::TemplateUse;

/// Of source text.
const BUDGET: u64 = 32 << 20;

pub struct Published {
    pub used: TemplateUse,
    pub template: Assembled,
}

/// A project, its generation, and an id or an alias.
pub type Key = (ProjectId, (i64, i64), String);

pub struct TemplateCache {
    pub entries: Cache<Key, Arc<Published>>,
    /// A project's is held while one of its templates is compiled, so that the sends which wait do not compile it too.
    pub filling: Cache<ProjectId, Arc<tokio::sync::Mutex<()>>>,
}

impl Default for TemplateCache {
    fn default() -> Self {
        let weight = |_: &Key, entry: &Arc<Published>| u32::try_from(entry.template.size() + 1024).unwrap_or(u32::MAX);
        let entries =
            Cache::builder().max_capacity(BUDGET).weigher(weight).eviction_policy(moka::policy::EvictionPolicy::lru());
        Self { entries: entries.build(), filling: Cache::new(1000) }
    }
}
