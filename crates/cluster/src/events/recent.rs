//! A bounded memory of the keys that were written last.

use std::collections::HashMap;

const GENERATION: usize = 2048;

/// An LRU list would allocate for each key, and those few bytes would pin a page each of what a burst has freed.
pub(super) struct Recent<V> {
    young: HashMap<u64, V>,
    old: HashMap<u64, V>,
}

impl<V: Copy> Recent<V> {
    pub fn new() -> Self {
        Self { young: HashMap::new(), old: HashMap::new() }
    }

    pub fn get(&self, key: u64) -> Option<V> {
        self.young.get(&key).or(self.old.get(&key)).copied()
    }

    pub fn put(&mut self, key: u64, value: V) {
        if self.young.len() == GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_kept_for_one_generation_at_least_and_two_at_most() {
        let (mut recent, generation) = (Recent::new(), GENERATION as u64);
        (0..=2 * generation).for_each(|key| recent.put(key, key));
        assert_eq!([generation - 1, generation].map(|key| recent.get(key)), [None, Some(generation)]);
        recent.put(generation, 0);
        assert_eq!(recent.get(generation), Some(0));
    }
}
