//! Zones and regions, as the clouds and Kubernetes name them.

pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";
pub(crate) const REGION: &str = "topology.kubernetes.io/region";
pub(crate) const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
pub(crate) const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
/// Joins the zones of a volume that spans several, in one label.
pub(crate) const SEPARATOR: &str = "__";

/// `us-east1-b` is in `us-east1`.
pub(crate) fn gce_region(zone: &str) -> Option<&str> {
    zone.rsplit_once('-').map(|(region, _)| region).filter(|region| region.matches('-').count() == 1)
}

/// `us-east-1a` and `us-gov-east-1a` lose their letter. Local and Wavelength zones begin with their region.
pub(crate) fn aws_region(zone: &str) -> Option<&str> {
    let dashes: Vec<_> = zone.match_indices('-').map(|(at, _)| at).collect();
    match dashes[..] {
        [_, last] | [_, _, last] if zone.len() == last + 3 => zone.get(..last + 2),
        [_, _, third, _] | [_, _, third, _, _, _] => zone.get(..third),
        _ => None,
    }
}

/// The one region that all the zones are in.
pub(crate) fn common_region<'a>(zones: &[&'a str], region_of: fn(&str) -> Option<&str>) -> anyhow::Result<&'a str> {
    let first = zones.first().and_then(|zone| region_of(zone));
    let shared = first.filter(|_| zones.iter().all(|zone| region_of(zone) == first));
    shared.ok_or_else(|| anyhow::anyhow!("the zones {zones:?} do not name one region"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_of_zones() {
        for (zone, region) in [
            ("us-east-1a", Some("us-east-1")),
            ("us-gov-east-1b", Some("us-gov-east-1")),
            ("us-west-2-lax-1a", Some("us-west-2")),
            ("us-east-1-wl1-bos-wlz-1", Some("us-east-1")),
            ("us-east-1", None),
        ] {
            assert_eq!(aws_region(zone), region);
        }
        assert_eq!(common_region(&["us-east1-b", "us-east1-c"], gce_region).unwrap(), "us-east1");
        for zones in [&["us-east1-b", "us-west1-b"][..], &["nowhere"], &[]] {
            assert!(common_region(zones, gce_region).is_err());
        }
    }
}
