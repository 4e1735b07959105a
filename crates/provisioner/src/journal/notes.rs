//! The annotations of one Lease as stored, and our edits to them that are not stored yet.

use std::collections::BTreeMap;

use cluster::view::Strings;

pub(super) const ENTRY: &str = "entry.journal.outrigger/";
pub(super) const TERMS: &str = "terms.journal.outrigger/";

/// Each edit stands alone, so that edits apply as well to what another writer has stored meanwhile.
#[derive(Clone, Debug)]
pub(super) enum Edit {
    Insert(String),
    /// Never brings back an entry that another writer has finished.
    Update(String),
    Remove,
}

#[derive(Default)]
pub(super) struct Notes {
    pub stored: Strings,
    edits: BTreeMap<String, (u64, Edit)>,
    saved: u64,
    /// The number of the latest edit.
    pub revision: u64,
}

impl Notes {
    pub fn edit(&mut self, key: &str, edit: Edit) {
        self.revision += 1;
        let edit = match (self.edits.remove(key), edit) {
            (Some((_, Edit::Insert(_))), Edit::Update(text)) => Edit::Insert(text),
            (Some((_, Edit::Remove)), Edit::Update(_)) => Edit::Remove,
            (_, edit) => edit,
        };
        self.edits.insert(key.into(), (self.revision, edit));
    }

    /// What would be stored now, without term lists that no entry refers to.
    pub fn merged(&self) -> Strings {
        let mut merged: Strings = self.current().map(|(key, text)| (key.clone(), text.clone())).collect();
        let in_use = |hash: &str| self.current().any(|(key, text)| key.starts_with(ENTRY) && text.contains(hash));
        merged.retain(|key, _| key.strip_prefix(TERMS).is_none_or(in_use));
        merged
    }

    pub fn current(&self) -> impl Iterator<Item = (&String, &String)> {
        let unedited = self.stored.iter().filter(|(key, _)| !self.edits.contains_key(*key));
        unedited.chain(self.edits.keys().filter_map(|key| Some((key, self.get(key)?))))
    }

    pub fn get(&self, key: &str) -> Option<&String> {
        match self.edits.get(key) {
            Some((_, Edit::Insert(text))) => Some(text),
            Some((_, Edit::Update(text))) => self.stored.get(key).and(Some(text)),
            Some((_, Edit::Remove)) => None,
            None => self.stored.get(key),
        }
    }

    /// As the API server counts annotations.
    pub fn size(&self) -> usize {
        self.current().map(|(key, text)| key.len() + text.len()).sum()
    }

    pub fn unsaved_entries(&self) -> usize {
        self.edits.iter().filter(|(key, (_, edit))| key.starts_with(ENTRY) && matches!(edit, Edit::Insert(_))).count()
    }

    /// Whether every edit up to `revision` is stored.
    pub fn is_saved(&self, revision: u64) -> bool {
        self.saved >= revision
    }

    pub fn mark_saved(&mut self, revision: u64) {
        self.saved = revision;
        self.edits.retain(|_, (made, _)| *made > revision);
    }

    /// What was stored has been lost.
    pub fn store_again(&mut self) {
        for (key, text) in self.merged() {
            self.edit(&key, Edit::Insert(text));
        }
    }

    /// For when nothing can be written, so that finished entries do not pile up in memory.
    pub fn forget_moot_edits(&mut self) {
        let merged = self.merged();
        self.edits.retain(|key, _| merged.contains_key(key) || self.stored.contains_key(key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> String {
        format!("{ENTRY}{name}")
    }

    #[test]
    fn edits_merge_with_another_writers() {
        let mut notes = Notes::default();
        notes.edit(&key("ours"), Edit::Insert("first".into()));
        notes.edit(&key("ours"), Edit::Update("touched".into()));
        notes.edit(&key("finished-by-them"), Edit::Update("touched".into()));
        notes.edit(&key("finished-by-us"), Edit::Remove);
        notes.stored =
            [(key("theirs"), "x".into()), (key("finished-by-us"), "x".into()), ("note".into(), "x".into())].into();
        let expected = [(key("ours"), "touched".into()), (key("theirs"), "x".into()), ("note".into(), "x".into())];
        assert_eq!(notes.merged(), expected.into());
    }

    #[test]
    fn an_edit_made_during_a_write_is_still_to_be_saved() {
        let mut notes = Notes::default();
        notes.edit(&key("a"), Edit::Insert("x".into()));
        let (written, revision) = (notes.merged(), notes.revision);
        notes.edit(&key("a"), Edit::Remove);
        notes.stored = written;
        notes.mark_saved(revision);
        assert!(notes.is_saved(revision) && !notes.is_saved(notes.revision));
        assert!(notes.merged().is_empty());
    }

    #[test]
    fn terms_last_as_long_as_an_entry_names_them() {
        let mut notes = Notes::default();
        notes.edit(&format!("{TERMS}abc"), Edit::Insert("list".into()));
        notes.edit(&key("a"), Edit::Insert(r#"{"terms":"abc"}"#.into()));
        assert_eq!(notes.merged().len(), 2);
        notes.edit(&key("a"), Edit::Remove);
        notes.forget_moot_edits();
        assert!(notes.edits.is_empty());
    }
}
