use cluster::view::Strings;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::*;
use crate::topology::Terms;

/// Clusters hold this text. It must open whole in every later release.
pub(super) fn fixture() -> BTreeMap<String, Strings> {
    serde_json::from_str(include_str!("../../tests/fixtures/journal-v1.json")).unwrap()
}

pub(super) fn entry_texts() -> Vec<String> {
    fixture().into_values().flatten().filter(|(key, _)| key.starts_with(ENTRY)).map(|(_, text)| text).collect()
}

pub(super) fn numbered(number: usize) -> Entry {
    let mut entry = Entry::parse(&entry_texts()[0]).unwrap();
    entry.claim.uid = format!("{number:036}");
    entry.request.name = format!("pvc-{}", entry.claim.uid);
    entry
}

#[test]
fn format_version_1_opens_whole() {
    let journal = Journal::new("csi.example.com", Some("node-1"), 1);
    for (name, notes) in fixture() {
        let page = journal.pages.iter().find(|page| page.name == name).expect("the pages have kept their names");
        for (key, text) in notes {
            page.edit(&key, Edit::Insert(text));
        }
    }
    assert!(journal.take_stock().is_empty());
    let [open] = &journal.find(|_| true)[..] else { panic!("exactly one entry is open") };
    let wanted = open.placement.as_ref().unwrap().requirement();
    assert_eq!(wanted.preferred.iter().map(|term| &*term.segments["zone"]).collect::<String>(), "bca");
    assert!(open.progress.borrow().in_doubt && journal.parked_count() == 1);
    for text in entry_texts() {
        assert_eq!(Entry::parse(&text).unwrap().text(), text);
    }
}

#[test]
fn entries_that_we_could_not_have_written_are_refused() {
    for (pointer, value) in [
        ("/version", json!(2)),
        ("/request/name", json!("someone-elses-volume")),
        ("/request/name", json!("pvc-")),
        ("/claim/namespace", json!("a/../b")),
        ("/class/reclaimPolicy", json!("Recycle")),
        ("/request/accessModes", json!(["Sideways"])),
        ("/request/accessModes", json!([])),
        ("/request/bytes", json!(-1)),
    ] {
        let mut entry: Value = serde_json::from_str(&entry_texts()[0]).unwrap();
        *entry.pointer_mut(pointer).unwrap() = value;
        assert!(Entry::parse(&entry.to_string()).is_err(), "{pointer}");
    }
}

#[test]
fn a_full_journal_pushes_back_until_an_entry_ends() {
    let (journal, mut big) = (Journal::new("d", None, 1), numbered(0));
    big.request.parameters.insert("padding".into(), "x".repeat(20 << 10));
    let added: Vec<_> = std::iter::from_fn(|| journal.add(big.clone(), None).ok()).take(1000).collect();
    assert_eq!(added.len(), 9 * PAGES);
    assert!(journal.pages.iter().all(|page| page.notes().size() < PAGE_BYTES));
    journal.close(&added[0]);
    assert!(journal.add(big, None).is_ok());
}

#[test]
fn a_term_for_each_of_5000_nodes_is_stored_once() {
    let mut random = fastrand::Rng::with_seed(1);
    let host = |_| [("example.com/host".into(), format!("ip-10-{}.eu-west-1.compute.internal", random.u32(..)))].into();
    let (journal, placement) =
        (Journal::new("d", None, 1), Placement { terms: Terms::new((0..5000).map(host).collect()), first: 7 });
    for number in 0..100 {
        let mut entry = numbered(number);
        entry.request.topology = Some(TopologyRef::to(&placement));
        journal.add(entry, Some(placement.clone())).unwrap();
    }
    assert!(journal.pages[1].notes().size() == 0, "one page was not enough");
    journal.open.take();
    assert!(journal.take_stock().is_empty());
    let reopened = journal.find(|_| true)[0].placement.clone().unwrap();
    assert_eq!(reopened.requirement(), placement.requirement());
}

#[test]
fn the_oldest_parked_entries_make_room() {
    let journal = Journal::new("d", None, 1);
    for number in 0..260 {
        let touched = Timestamp::from_second(number).unwrap();
        journal.pages[PAGES].edit(&format!("{ENTRY}{number}"), Edit::Insert(json!({"touched": touched}).to_string()));
    }
    journal.make_room_beside(&format!("{ENTRY}0"));
    let kept = [0, 1, 4, 5].map(|number| journal.pages[PAGES].notes().get(&format!("{ENTRY}{number}")).is_some());
    assert_eq!((journal.parked_count(), kept), (256, [true, false, false, true]));
}

#[test]
fn touching_keeps_an_entry_fresh_but_never_hides_a_lapse() {
    let entry = Entry { lapsed: false, ..numbered(1) };
    let at = |minutes| entry.touched + SignedDuration::from_mins(minutes);
    let open = Open::new(String::new(), 0, entry.clone(), None, true);
    assert_eq!([-11, 9, 11].map(|minutes| open.has_lapsed(at(minutes))), [true, false, true]);
    assert_eq!([9, 18, 40, 41].map(|minutes| open.touch(at(minutes)).lapsed), [false, false, true, true]);
    open.clear_lapse(at(42));
    assert!(open.is_due_for_touch(at(42)) && !open.touch(at(42)).lapsed);
}
