//! The rules for a Lease's spec, which upstream's replicas follow too.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

pub(super) fn holder(spec: &Value) -> &str {
    spec["holderIdentity"].as_str().unwrap_or_default()
}

/// How long the spec must stay unchanged before `me` may take it. Stored times are never compared with our clock.
pub(super) fn grace(spec: &Value, me: &str) -> Duration {
    match holder(spec) {
        holder if holder.is_empty() || holder == me => Duration::ZERO,
        _ => Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or(0)),
    }
}

/// Takes or renews. A spec that is null belongs to a Lease that does not exist yet.
pub(super) fn hold(spec: &mut Value, me: &str, duration: Duration, now: Timestamp) {
    if holder(spec) != me {
        let transitions = if spec.is_null() { 0 } else { spec["leaseTransitions"].as_u64().unwrap_or(0) + 1 };
        spec["leaseTransitions"] = transitions.into();
        spec["holderIdentity"] = me.into();
        spec["acquireTime"] = micro_time(now);
    }
    // Rounding down would let a standby in before the renew deadline.
    spec["leaseDurationSeconds"] = (duration.as_secs() + u64::from(duration.subsec_nanos() > 0)).into();
    spec["renewTime"] = micro_time(now);
}

pub(super) fn release(spec: &mut Value, now: Timestamp) {
    spec["holderIdentity"] = "".into();
    spec["leaseDurationSeconds"] = 1.into();
    spec["acquireTime"] = micro_time(now);
    spec["renewTime"] = micro_time(now);
}

fn micro_time(time: Timestamp) -> Value {
    json!(format!("{time:.6}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_holder_is_waited_for() {
        for (holder, seconds) in [(json!("other"), 40), (json!("me"), 0), (json!(""), 0), (Value::Null, 0)] {
            let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 40});
            assert_eq!(grace(&spec, "me"), Duration::from_secs(seconds), "{spec}");
        }
    }

    #[test]
    fn a_lease_through_its_life() {
        let (mut spec, length) = (Value::Null, Duration::from_millis(2500));
        let at = |second| Timestamp::from_second(second).unwrap();
        hold(&mut spec, "a", length, at(1));
        hold(&mut spec, "a", length, at(2));
        let expected = json!({
            "holderIdentity": "a", "leaseDurationSeconds": 3, "leaseTransitions": 0,
            "acquireTime": "1970-01-01T00:00:01.000000Z", "renewTime": "1970-01-01T00:00:02.000000Z",
        });
        assert_eq!(spec, expected);
        release(&mut spec, at(3));
        assert_eq!((holder(&spec), &spec["leaseTransitions"]), ("", &json!(0)));
        hold(&mut spec, "b", length, at(4));
        assert_eq!((&spec["leaseTransitions"], &spec["acquireTime"]), (&json!(1), &spec["renewTime"]));
    }
}
