use csi::v1::ControllerModifyVolumeRequest as Modify;

use super::*;

const CLASS: &str = "VolumeAttributesClass";
const FAILED: &str = "VolumeModifyFailed";
const STATE: &str = "/status/modifyVolumeStatus/status";

/// Its one parameter is its short name.
fn class(w: &World, name: &str) {
    w.create(CLASS, &w.unique(name), json!({"driverName": w.driver_name(), "parameters": {"tier": name}}));
}

fn ask_for(w: &World, class: &str) {
    w.patch(PVC, "data", json!({"spec": {"volumeAttributesClassName": w.unique(class)}}));
}

#[track_caller]
fn applied(w: &World, class: &str) {
    w.wait(PVC, "data", "/status/currentVolumeAttributesClassName", w.unique(class));
}

fn tiers(w: &World) -> Vec<String> {
    w.driver.calls::<Modify>().into_iter().map(|mut call| call.mutable_parameters.remove("tier").unwrap()).collect()
}

#[test]
fn a_class_that_comes_late_is_applied_by_a_driver_that_only_modifies() {
    let (w, volume) = world(json!({}));
    w.driver.backend().capabilities = vec![Capability::ModifyVolume];
    let _resizer = w.start(&format!("{NO_RETRIES} --extra-modify-metadata"));
    ask_for(&w, "gold");
    w.wait(PVC, "data", STATE, "Pending");
    w.create(CLASS, &w.unique("gold"), json!({"driverName": "other.example.com", "parameters": {"tier": "foreign"}}));
    w.wait_for_event("data", FAILED, "is for driver other.example.com");
    w.force_away(CLASS, &w.unique("gold"));
    class(&w, "gold");
    applied(&w, "gold");
    assert_eq!(w.get(PV, &volume)["spec"]["volumeAttributesClassName"], w.unique("gold"));
    assert!(conditions(&w).is_empty() && status(&w)["modifyVolumeStatus"].is_null());
    assert_eq!(tiers(&w), ["gold"]);
    assert_eq!(w.driver.calls::<Modify>()[0].mutable_parameters["csi.storage.k8s.io/pv/name"], volume);
}

#[test]
fn an_uncertain_class_is_finished_first_even_if_it_is_deleted() {
    let (w, _) = world(json!({}));
    class(&w, "gold");
    class(&w, "iron");
    w.driver.faults.fail("after ControllerModifyVolume", Code::Aborted);
    let _resizer = w.start(QUICK_RETRIES);
    ask_for(&w, "gold");
    wait_for_condition(&w, "ModifyVolumeError", "Aborted");
    w.force_away(CLASS, &w.unique("gold"));
    ask_for(&w, "iron");
    w.driver.wait_for_calls::<Modify>(tiers(&w).len() + 2);
    assert!(!tiers(&w).contains(&"iron".into()));
    w.driver.faults.clear();
    applied(&w, "iron");
}

#[test]
fn an_infeasible_class_is_held_and_can_be_cancelled_or_replaced() {
    let (w, _) = world(json!({}));
    class(&w, "gold");
    class(&w, "iron");
    w.driver.faults.fail_times("before ControllerModifyVolume", Code::InvalidArgument, 1);
    let _resizer = w.start("--retry-interval-start=10ms --retry-interval-max=1h");
    ask_for(&w, "gold");
    w.wait(PVC, "data", STATE, "Infeasible");
    never("the doomed call was repeated", || tiers(&w).len() > 1);
    w.patch(PVC, "data", json!({"spec": {"volumeAttributesClassName": null}}));
    w.wait_for_event("data", "VolumeModifyCanceled", "");
    assert_eq!(conditions(&w), ["ModifyVolumeError"]);
    ask_for(&w, "iron");
    applied(&w, "iron");
    assert_eq!(tiers(&w), ["gold", "iron"]);
}

#[test]
fn a_missing_modify_secret_shows_on_the_claim() {
    let (w, volume) = world(json!({}));
    let key = "volume.kubernetes.io/controller-modify-secret";
    w.patch(
        PV,
        &volume,
        json!({"metadata": {"annotations": {format!("{key}-name"): "key", format!("{key}-namespace"): w.namespace}}}),
    );
    class(&w, "gold");
    let _resizer = w.start(QUICK_RETRIES);
    ask_for(&w, "gold");
    wait_for_condition(&w, "ModifyVolumeError", "not found");
    w.wait_for_event("data", FAILED, "not found");
    w.secret("key", "open-sesame");
    applied(&w, "gold");
    assert_eq!(w.driver.calls::<Modify>()[0].secrets["token"], "open-sesame");
}

#[test]
fn with_the_gate_off_claims_are_only_expanded() {
    let (w, _) = world(json!({}));
    class(&w, "gold");
    let _resizer = w.start("--feature-gates=VolumeAttributesClass=false");
    ask_for(&w, "gold");
    w.resize("data", "2Gi");
    w.wait(PVC, "data", "/status/capacity/storage", "2Gi");
    never("it modified the volume", || !tiers(&w).is_empty());
}
