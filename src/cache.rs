//! Short memories that cannot outgrow their capacity, whatever names strangers feed them.

use std::hash::Hash;
use std::time::Duration;

use moka::policy::EvictionPolicy;
pub use moka::sync::Cache;

/// When it is full, the entry that has gone unused longest makes room.
pub fn of_recent<K, V>(capacity: u64, lifetime: Duration) -> Cache<K, V>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    Cache::builder().max_capacity(capacity).time_to_live(lifetime).eviction_policy(EvictionPolicy::lru()).build()
}
