//! `--feature-gates`.

use std::collections::BTreeMap;

use super::boolean;

/// A gate that changes what a program does.
#[derive(Clone, Copy, Debug)]
pub enum Gate {
    /// Off unless it or `AllAlpha` is set.
    Alpha(&'static str),
    /// Off unless it or `AllBeta` is set.
    Beta(&'static str),
    /// On unless it is turned off.
    Stable(&'static str),
}

impl Gate {
    fn name(self) -> &'static str {
        let (Self::Alpha(name) | Self::Beta(name) | Self::Stable(name)) = self;
        name
    }
}

/// Gates that upstream has retired, whose behaviour is always on here, or that it knows only because it links the
/// API server's libraries.
const WITHOUT_EFFECT: &str = "\
    HonorPVReclaimPolicy ReleaseLeaderElectionOnExit \
    APIListChunking APIPriorityAndFairness APIResponseCompression APIServerIdentity APIServerTracing \
    APIServingWithRoutine AggregatedDiscoveryRemoveBetaType AllowParsingUserUIDFromCertAuth \
    AllowUnsafeMalformedObjectDeletion AnonymousAuthConfigurableEndpoints AuthorizeWithSelectors BtreeWatchCache \
    CBORServingAndStorage ComponentFlagz ComponentStatusz ConcurrentWatchObjectDecode ConsistentListFromCache \
    ConstrainedImpersonation CoordinatedLeaderElection DeclarativeValidation DeclarativeValidationBeta \
    DeclarativeValidationTakeover DetectCacheInconsistency KMSv1 ListFromCacheSnapshot \
    ManifestBasedAdmissionControlConfig MutatingAdmissionPolicy NativeHistograms OpenAPIEnums \
    RemoteRequestHeaderUID ResilientWatchCacheInitialization RetryGenerateName SeparateCacheWatchRPC \
    ShardedListAndWatch SizeBasedListCostEstimate StorageVersionAPI StorageVersionHash \
    StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf StrictCostEnforcementForVAP \
    StrictCostEnforcementForWebhooks StructuredAuthenticationConfiguration \
    StructuredAuthenticationConfigurationEgressSelector StructuredAuthenticationConfigurationJWKSMetrics \
    StructuredAuthorizationConfiguration TokenRequestServiceAccountUIDValidation \
    UnauthenticatedHTTP2DOSMitigation UnknownVersionInteroperabilityProxy WatchCacheInitializationPostStartHook \
    WatchFromStorageWithoutResourceVersion WatchList";

fn is_without_effect(name: &str) -> bool {
    WITHOUT_EFFECT.split(' ').any(|known| known == name)
}

/// The gates that the user set.
#[derive(Clone, Debug, Default)]
pub struct FeatureGates(BTreeMap<String, bool>);

impl FeatureGates {
    /// Reads one `Name=bool,...` value of a program that has the gates `known`.
    pub fn parse(text: &str, known: &[Gate]) -> Result<Self, String> {
        let mut gates = BTreeMap::new();
        for item in text.split(',').filter(|item| !item.trim().is_empty()) {
            let (name, value) =
                item.split_once('=').ok_or_else(|| format!("expected Name=true or Name=false: {item}"))?;
            let name = name.trim();
            let is_known = matches!(name, "AllAlpha" | "AllBeta") || known.iter().any(|gate| gate.name() == name);
            if !is_known && !is_without_effect(name) {
                return Err(format!("unknown feature gate {name}"));
            }
            gates.insert(name.to_owned(), boolean(value.trim()).map_err(|cause| format!("{name}: {cause}"))?);
        }
        Ok(Self(gates))
    }

    /// Joins repeats of the flag, and warns once about each gate that has no effect.
    pub fn merge(repeats: &[Self]) -> Self {
        let gates: BTreeMap<_, _> = repeats.iter().flat_map(|gates| gates.0.clone()).collect();
        for name in gates.keys().filter(|name| is_without_effect(name)) {
            log::warn!("The feature gate {name} has no effect here");
        }
        Self(gates)
    }

    pub fn is_set(&self, gate: Gate) -> bool {
        self.0.contains_key(gate.name())
    }

    pub fn enabled(&self, gate: Gate) -> bool {
        self.0.get(gate.name()).copied().unwrap_or(match gate {
            Gate::Alpha(_) => self.0.get("AllAlpha") == Some(&true),
            Gate::Beta(_) => self.0.get("AllBeta") == Some(&true),
            Gate::Stable(_) => true,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KNOWN: [Gate; 2] = [Gate::Alpha("New"), Gate::Stable("Old")];

    #[test]
    fn repeats_merge_and_a_named_gate_outranks_all_alpha() {
        for (repeats, expected) in [
            (&[""][..], [false, true]),
            (&[" New = true ,,", "Old=false"], [true, false]),
            (&["New=true", "New=false,HonorPVReclaimPolicy=true"], [false, true]),
            (&["AllAlpha=true,AllBeta=false"], [true, true]),
            (&["New=false", "AllAlpha=true"], [false, true]),
        ] {
            let parsed: Vec<_> = repeats.iter().map(|text| FeatureGates::parse(text, &KNOWN).unwrap()).collect();
            assert_eq!(KNOWN.map(|gate| FeatureGates::merge(&parsed).enabled(gate)), expected, "{repeats:?}");
        }
    }

    #[test]
    fn mistakes_name_the_gate() {
        for (text, name) in [("Nwe=true", "Nwe"), ("New", "New"), ("Old=yes", "Old")] {
            assert!(FeatureGates::parse(text, &KNOWN).unwrap_err().contains(name));
        }
    }
}
