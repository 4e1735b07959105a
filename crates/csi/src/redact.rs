//! Keeps secrets and mount options out of anything printed.

use std::collections::BTreeMap;
use std::fmt;

use crate::v1::VolumeCapability;
use crate::v1::volume_capability::AccessType;

/// Values shorter than this are hidden only where they stand as a word, or they would shred the text around them.
const SHORT: usize = 6;

/// Stands in for a sensitive field in `Debug` output.
pub(crate) struct Hidden(pub usize);

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} hidden>", self.0)
    }
}

/// What a request told the driver in confidence. Drivers quote these in errors, which go on to logs and Events.
#[derive(Clone, Default)]
pub struct Sensitive(Vec<String>);

impl Sensitive {
    pub(crate) fn with_secrets(mut self, secrets: &BTreeMap<String, String>) -> Self {
        for value in secrets.values() {
            self.add(value);
        }
        self
    }

    pub(crate) fn with_mount_flags(mut self, capabilities: &[VolumeCapability]) -> Self {
        for capability in capabilities {
            let Some(AccessType::Mount(mount)) = &capability.access_type else { continue };
            for option in mount.mount_flags.iter().flat_map(|flag| flag.split(',').chain([flag.as_str()])) {
                self.add(option.split_once('=').map_or(option, |(_, value)| value));
            }
        }
        self
    }

    fn add(&mut self, value: &str) {
        let value = value.trim();
        if !value.is_empty() {
            let quoted = format!("{value:?}");
            self.0.extend([value.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
        }
    }

    pub(crate) fn scrub(&self, text: &str) -> String {
        let mut hidden = vec![false; text.len()];
        for value in &self.0 {
            for (start, _) in text.match_indices(value) {
                let end = start + value.len();
                let inside_word =
                    text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
                if value.len() >= SHORT || !inside_word {
                    hidden[start..end].fill(true);
                }
            }
        }
        let mut clean = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            if !hidden[at] {
                clean.push(character);
            } else if at == 0 || !hidden[at - 1] {
                clean.push_str("***");
            }
        }
        clean
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rpc;
    use crate::v1::CreateVolumeRequest;
    use crate::v1::volume_capability::MountVolume;

    fn request() -> CreateVolumeRequest {
        let mount = MountVolume { mount_flags: vec!["user=al,password=hunter2".into()], ..Default::default() };
        CreateVolumeRequest {
            name: "pvc-1".into(),
            secrets: [("token".into(), "open-sesame\n".into()), ("pem".into(), "first\nsecond".into())].into(),
            volume_capabilities: vec![VolumeCapability {
                access_type: Some(AccessType::Mount(mount)),
                access_mode: None,
            }],
            ..Default::default()
        }
    }

    #[test]
    fn debug_output_hides_secrets_and_mount_flags() {
        let text = format!("{:?}", request());
        assert!(text.contains("pvc-1") && text.contains("secrets: <2 hidden>"), "{text}");
        assert!(!text.contains("sesame") && !text.contains("hunter2"), "{text}");
    }

    #[test]
    fn values_that_a_driver_quotes_are_hidden() {
        for (said, shown) in [
            ("bad token open-sesame", "bad token ***"),
            ("mount -o password=hunter2 failed", "mount -o password=*** failed"),
            ("mount -o user=al,password=hunter2", "mount -o user=***"),
            (r#"key "first\nsecond" expired"#, r#"key "***" expired"#),
            ("al is not allowed", "*** is not allowed"),
            ("größe xhunter2x", "größe x***x"),
        ] {
            assert_eq!(request().sensitive().scrub(said), shown);
        }
    }
}
