//! Roles that public drivers ship, which grant less than upstream's example.

use super::*;

#[test]
fn a_volume_that_cannot_be_held_is_not_attached_until_it_can() {
    let w = world();
    w.allow("persistentvolumes", "get list watch");
    let (name, _attacher) = (request_attach(&w, json!({})), w.start(QUICK_RETRIES));
    wait_for_error(&w, &name, "attachError", "not permitted to patch persistentvolumes");
    assert!(publishes(&w).is_empty());
    w.allow("persistentvolumes", "get list watch patch");
    attached(&w, &name);
}
