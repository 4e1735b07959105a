use std::net::{TcpListener, TcpStream};

use super::*;

/// Begins a delete, and stalls it after the server has looked for finalizers. It goes on when the result is dropped.
fn stall_delete(w: &World, name: &str) -> TcpStream {
    let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
    webhook.set_nonblocking(true).unwrap();
    let labels = json!({"stalled": w.namespace});
    w.patch(VA, name, json!({"metadata": {"labels": labels}}));
    w.create("ValidatingWebhookConfiguration", &w.namespace, json!({"webhooks": [{
        "name": "stall.example.com", "clientConfig": {"url": format!("https://{}", webhook.local_addr().unwrap())},
        "rules": [{"operations": ["DELETE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["volumeattachments"]}],
        "objectSelector": {"matchLabels": labels}, "admissionReviewVersions": ["v1"],
        "sideEffects": "None", "failurePolicy": "Ignore", "timeoutSeconds": 30,
    }]}));
    let call_during_delete = |name: String| {
        let api = w.within("");
        let request = std::thread::spawn(move || api.delete(VA, &name));
        testkit::wait_for("the delete stalls or ends", || match webhook.accept() {
            Ok((call, _)) => Some(Some(call)),
            Err(_) => request.is_finished().then_some(None),
        })
    };
    eventually("the webhook is in force", || call_during_delete(format!("{name}?dryRun=All")).is_some());
    call_during_delete(name.into()).unwrap()
}

#[test]
fn a_delete_that_overlooks_the_finalizer_leaves_nothing_attached() {
    for point in ["before ControllerPublishVolume", "after ControllerPublishVolume", "after the status"] {
        let w = world();
        let name = request_attach(&w, with_secret(&w));
        let (delete, call, _attacher) = (stall_delete(&w, &name), w.driver.faults.hold(point), w.start(NO_RETRIES));
        if point == "after the status" {
            attached(&w, &name);
        } else {
            call.wait_for_arrival();
        }
        drop(delete);
        w.wait_gone(VA, &name);
        call.open();
        assert_eq!(w.driver.wait_for_calls::<Unpublish>(1)[0].secrets["token"], "open-sesame");
        eventually("the volume is detached", || !is_published(&w));
    }
}

#[test]
fn an_attachment_that_vanishes_with_its_finalizer_is_not_published() {
    let w = world();
    let (name, proxy) = (request_attach(&w, json!({})), w.proxy());
    let (delete, reply) = (stall_delete(&w, &name), proxy.faults.hold("after PATCH volumeattachments"));
    let _attacher = w.start_behind(&proxy, NO_RETRIES);
    reply.wait_for_arrival();
    drop(delete);
    w.wait_gone(VA, &name);
    let later = w.attach(&w.volume("later", json!({})), &w.unique("a"));
    eventually("the attacher has seen past the deletion", || reply.arrivals() > 1);
    reply.open();
    attached(&w, &later);
    assert_eq!(publishes(&w).len(), 1);
}

#[test]
fn a_process_that_is_ending_still_undoes_its_publish() {
    let w = world();
    let name = request_attach(&w, json!({}));
    let (delete, reply) = (stall_delete(&w, &name), w.driver.faults.hold("after ControllerPublishVolume"));
    let mut attacher = w.start(NO_RETRIES);
    reply.wait_for_arrival();
    attacher.signal(testkit::Signal::TERM);
    attacher.wait_for_output("Finishing the work in progress");
    drop(delete);
    w.wait_gone(VA, &name);
    reply.open();
    assert!(attacher.wait().success() && !is_published(&w));
}

#[test]
fn an_attachment_that_is_let_go_by_hand_is_detached_only_if_it_never_said_that_it_was_attached() {
    let w = world();
    let (_attacher, node) = (w.start(NO_RETRIES), w.node("a"));
    let told = w.attach(&w.volume("told", json!({})), &node);
    attached(&w, &told);
    let reply = w.driver.faults.hold("after ControllerPublishVolume");
    let untold = w.attach(&w.volume("untold", json!({})), &node);
    reply.wait_for_arrival();
    for name in [&told, &untold] {
        w.patch(VA, name, json!({"metadata": {"finalizers": null}}));
        w.remove(VA, name);
    }
    reply.open();
    eventually("only the first is attached", || {
        w.driver.backend().published == [(w.unique("told"), "id-a".into())].into()
    });
}
