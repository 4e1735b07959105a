use cluster::view::Strings;
use fuzz::Rng;

use super::notes::Notes;
use super::tests::{entry_texts, fixture, numbered};
use super::*;
use crate::topology::Terms;

fn random_placement(random: &mut Rng) -> Option<Placement> {
    let count = random.usize(..4);
    let terms = Terms::new((0..count).map(|zone| [("zone".into(), zone.to_string())].into()).collect());
    (count > 0).then(|| Placement { terms, first: random.usize(..count) })
}

/// A new process that reads what this one would store.
fn successor(journal: &Journal) -> Journal {
    let next = Journal::new("d", None, 1);
    for (old, new) in journal.pages.iter().zip(&next.pages) {
        old.notes().merged().into_iter().for_each(|(key, text)| new.edit(&key, Edit::Insert(text)));
    }
    assert!(next.take_stock().is_empty(), "an entry is unreadable");
    next
}

#[test]
fn a_successor_would_send_exactly_the_unfinished_requests() {
    let request = |open: &Open| open.entry.request.thaw(open.placement.as_ref(), &Strings::new(), &[]).unwrap();
    let template = numbered(0);
    for mut random in fuzz::cases(30) {
        let (mut journal, mut unfinished) = (Journal::new("d", None, 1), BTreeMap::new());
        for _ in 0..30 {
            let mut entry = template.clone();
            entry.claim.uid = random.u8(..6).to_string();
            entry.request.name = format!("pvc-{}", entry.claim.uid);
            match (journal.open_for(&entry.claim_id()), random.u8(..3)) {
                (None, _) => {
                    let placement = random_placement(&mut random);
                    entry.request.topology = placement.as_ref().map(TopologyRef::to);
                    let open = journal.add(entry, placement).unwrap();
                    unfinished.insert(open.entry.claim_id(), request(&open));
                }
                (Some(open), 0) => drop(journal.take_over(open)),
                (Some(_), 1) => journal = successor(&journal),
                (Some(open), _) => {
                    journal.close(&open);
                    unfinished.remove(&entry.claim_id());
                }
            }
            let found = successor(&journal).find(|_| true);
            assert!(found.iter().map(|open| request(open)).eq(unfinished.values().cloned()));
        }
    }
}

#[derive(Default)]
struct Writer {
    notes: Notes,
    /// The model's account of the same edits.
    unsent: Vec<(String, Edit)>,
    /// What was written, and at which revision, while the reply is on its way.
    in_flight: Option<(Strings, u64)>,
}

impl Writer {
    fn edit(&mut self, key: String, edit: Edit) {
        self.notes.edit(&key, edit.clone());
        self.unsent.push((key, edit));
    }

    /// As `Page` writes after a conflict: on top of what is stored.
    fn advance_write(&mut self, stored: &mut Strings) {
        if let Some((written, revision)) = self.in_flight.take() {
            self.notes.stored = written;
            return self.notes.mark_saved(revision);
        }
        self.notes.stored = stored.clone();
        self.unsent.drain(..).for_each(|(key, edit)| apply(stored, key, edit));
        assert_eq!(self.notes.merged(), *stored);
        self.in_flight = Some((stored.clone(), self.notes.revision));
    }
}

#[test]
fn two_writers_lose_no_entry_and_bring_none_back() {
    for mut random in fuzz::cases(300) {
        let (mut writers, mut stored) = (<[Writer; 2]>::default(), Strings::new());
        for step in 0..60 {
            let (writer, text) = (&mut writers[random.usize(..2)], step.to_string());
            match (random.u8(..6), random.choice(writer.notes.merged().into_keys())) {
                (0, _) => writer.edit(format!("{ENTRY}{step}"), Edit::Insert(text)),
                // Until its insert is confirmed, an update inserts the entry again, as a lost reply would.
                (1, Some(key)) if writer.in_flight.is_none() || writer.notes.stored.contains_key(&key) => {
                    writer.edit(key, Edit::Update(text));
                }
                (2, Some(key)) => writer.edit(key, Edit::Remove),
                _ => writer.advance_write(&mut stored),
            }
        }
    }
}

fn apply(stored: &mut Strings, key: String, edit: Edit) {
    match edit {
        Edit::Insert(text) => drop(stored.insert(key, text)),
        Edit::Update(text) => drop(stored.entry(key).and_modify(|old| *old = text)),
        Edit::Remove => drop(stored.remove(&key)),
    }
}

#[test]
fn an_entry_that_is_accepted_reads_back_and_makes_a_valid_request() {
    fuzz::assert_both_outcomes(fuzz::texts(&entry_texts(), 5000).map(|text| {
        let Ok(entry) = Entry::parse(&text) else { return false };
        assert_eq!(Entry::parse(&entry.text()).unwrap(), entry);
        let request = entry.request.thaw(None, &Strings::new(), &[]).unwrap();
        assert!(!request.volume_capabilities.is_empty() && request.capacity_range.unwrap().required_bytes >= 0);
        true
    }));
}

#[test]
fn damaged_terms_are_refused_or_unchanged() {
    let (key, text) = fixture().into_values().flatten().find(|(key, _)| key.starts_with(TERMS)).unwrap();
    let original = entry::unpack(&key, &text).unwrap();
    fuzz::assert_both_outcomes(
        fuzz::texts(&[text], 3000).map(|damaged| {
            entry::unpack(&key, &damaged).inspect(|terms| assert_eq!(terms.list, original.list)).is_ok()
        }),
    );
}
