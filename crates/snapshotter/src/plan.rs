//! The step that a content calls for.

use std::time::Duration;

use snapshots::api::Policy;
use snapshots::markers::CONTENT_FINALIZER;
use snapshots::{Content, Flavour, Origin};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    Nothing,
    /// Create the snapshot, or repeat that to learn how it stands.
    Take,
    /// Ask about a snapshot that we did not create by itself.
    Query,
    /// The create is over, but the content still says otherwise.
    Unmark,
    Delete,
    /// Let the content go and leave the backend alone.
    Release,
}

/// `in_doubt`: this process knows of a create whose outcome is unknown, whatever the content says.
pub(crate) fn step<F: Flavour>(content: &Content, in_doubt: bool) -> Step {
    let is_known = content.cut.handle.is_some();
    let is_dynamic = matches!(content.origin, Origin::Volumes(_)) && !content.is_member();
    let is_unwanted = content.being_deleted || (content.is_imported() && !content.is_bound());
    match () {
        () if content.origin == Origin::Invalid => Step::Nothing,
        () if is_dynamic && !is_known && (content.being_created || in_doubt) => Step::Take,
        () if content.deleting && is_unwanted => ending::<F>(content),
        () if content.being_created => Step::Unmark,
        () if content.cut.ready => Step::Nothing,
        () if content.is_imported() || (content.is_member() && is_known) => Step::Query,
        // A member waits for the controller to fill it in, and a doomed content for its deletion.
        () if content.is_member() || (content.being_deleted && content.policy == Policy::Delete) => Step::Nothing,
        () => Step::Take,
    }
}

fn ending<F: Flavour>(content: &Content) -> Step {
    if content.policy == Policy::Delete && content.cut.handle.is_some() && !content.is_member() {
        Step::Delete
    } else if content.finalizers.has(F::pick(CONTENT_FINALIZER)) {
        Step::Release
    } else {
        Step::Nothing
    }
}

/// Readiness is noticed within 15 s, or a tenth of the content's age if that is longer.
pub(crate) fn poll_delay(age: Duration, longest: Duration) -> Duration {
    (age / 2).clamp(Duration::from_secs(1), Duration::from_secs(10)).max(age / 12).min(longest.max(SHORTEST_POLL))
}

const SHORTEST_POLL: Duration = Duration::from_millis(100);

#[cfg(test)]
mod tests {
    use serde_json::json;
    use snapshots::Single;
    use snapshots::api::VolumeSnapshotContent;
    use snapshots::markers::{BEING_CREATED, BEING_DELETED, GROUP_HANDLE};

    use super::*;

    fn content(facts: &str) -> Content {
        let is = |fact: &str| facts.split(' ').any(|word| word == fact);
        let marks = [("marked", BEING_CREATED.0), ("unwanted", BEING_DELETED.0), ("member", GROUP_HANDLE)];
        let annotations: serde_json::Map<_, _> =
            marks.into_iter().filter(|(fact, _)| is(fact)).map(|(_, key)| (key.into(), "yes".into())).collect();
        let object = json!({
            "metadata": {
                "annotations": annotations, "deletionTimestamp": is("deleting").then_some("now"),
                "finalizers": if is("let-go") { vec![] } else { vec![CONTENT_FINALIZER.0] },
            },
            "spec": {
                "deletionPolicy": if is("retain") { "Retain" } else { "Delete" },
                "source": {if is("imported") { "snapshotHandle" } else { "volumeHandle" }: "x"},
                "volumeSnapshotRef": {"uid": if is("unbound") { "" } else { "1" }},
            },
            "status": {"snapshotHandle": is("known").then_some("s"), "readyToUse": is("ready")},
        });
        serde_json::from_value::<VolumeSnapshotContent>(object).unwrap().into()
    }

    #[test]
    fn steps() {
        for (facts, expected) in [
            ("", Step::Take),
            ("known", Step::Take),
            ("known ready", Step::Nothing),
            ("known ready marked", Step::Unmark),
            ("known marked", Step::Unmark),
            ("imported unbound", Step::Query),
            ("member", Step::Nothing),
            ("member known", Step::Query),
            ("unwanted", Step::Nothing),
            ("unwanted retain", Step::Take),
            ("deleting", Step::Take),
            ("deleting known ready", Step::Nothing),
            ("deleting unwanted", Step::Release),
            ("deleting unwanted let-go", Step::Nothing),
            ("deleting unwanted marked", Step::Take),
            ("deleting unwanted doubt", Step::Take),
            ("deleting unwanted marked known", Step::Delete),
            ("deleting unwanted known retain", Step::Release),
            ("deleting unwanted known member", Step::Release),
            ("deleting imported unbound known", Step::Delete),
            ("deleting imported unbound", Step::Release),
            ("deleting imported known ready", Step::Nothing),
        ] {
            assert_eq!(step::<Single>(&content(facts), facts.contains("doubt")), expected, "{facts}");
        }
    }

    #[test]
    fn readiness_is_noticed_in_time_without_a_busy_loop() {
        for age in [0, 1, 5, 30, 149, 150, 1000, 86_400].map(Duration::from_secs) {
            let delay = poll_delay(age, Duration::MAX);
            assert!((Duration::from_secs(1)..Duration::from_secs(15).max(age / 10)).contains(&delay), "{age:?}");
        }
        assert_eq!(poll_delay(Duration::from_hours(24), Duration::from_mins(5)), Duration::from_mins(5));
    }
}
