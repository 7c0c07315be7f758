//! A short memory of other hosts that cannot outgrow its capacity, whatever names strangers feed it.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub struct Expiring<K, V> {
    entries: Mutex<HashMap<K, (V, Instant)>>,
    capacity: usize,
}

impl<K: Hash + Eq, V: Clone> Expiring<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: Mutex::default(), capacity }
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.entries.lock().get(key).filter(|(_, expiry)| Instant::now() < *expiry).map(|(value, _)| value.clone())
    }

    pub fn remove(&self, key: &K) {
        self.entries.lock().remove(key);
    }

    pub fn insert(&self, key: K, value: V, lifetime: Duration) {
        let now = Instant::now();
        let mut entries = self.entries.lock();
        if entries.len() >= self.capacity {
            // Freeing a quarter at once spreads the cost of the sweep over many insertions.
            let mut room = self.capacity * 3 / 4;
            entries.retain(|_, (_, expiry)| {
                let stays = now < *expiry && room > 0;
                room -= usize::from(stays);
                stays
            });
        }
        entries.insert(key, (value, now + lifetime));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_forgets_the_expired_and_stays_within_its_capacity() {
        let memory = Expiring::new(100);
        for key in 0..1000 {
            memory.insert(key, (), Duration::from_secs(3600));
            assert!(memory.get(&key).is_some() && memory.entries.lock().len() <= 100);
        }
        memory.insert(999, (), Duration::ZERO);
        assert_eq!(memory.get(&999), None);
    }
}
