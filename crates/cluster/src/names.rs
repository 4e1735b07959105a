//! Names that come from flags and classes.

use anyhow::{Context, Result, ensure};

use crate::view::SecretRef;

/// Class parameters with this prefix are addressed to the sidecars.
pub const RESERVED: &str = "csi.storage.k8s.io/";

/// How many characters of a UID go into a name in the backend. None keeps it whole, with its dashes.
#[derive(Clone, Copy, Debug)]
pub struct UidLength(Option<usize>);

impl std::str::FromStr for UidLength {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match sidecar::flags::integer::<i8>(text)? {
            length @ (-1 | 1..=32) => Ok(Self(length.try_into().ok())),
            _ => Err("expected -1, or 1 to 32"),
        }
    }
}

impl UidLength {
    pub fn name(self, prefix: &str, uid: &str) -> String {
        match self.0 {
            Some(length) => format!("{prefix}-{}", uid.chars().filter(|c| *c != '-').take(length).collect::<String>()),
            None => format!("{prefix}-{uid}"),
        }
    }
}

/// Gives the value of a template's token, if it has one there.
type Tokens<'f, 'a> = &'f dyn Fn(&str) -> Option<&'a str>;

/// The Secret that a class names through two templates, each with the tokens that it may use.
pub fn secret_from_templates<'a>(
    (name, in_name): (&str, Tokens<'_, 'a>),
    (namespace, in_namespace): (&str, Tokens<'_, 'a>),
) -> Result<SecretRef> {
    let (name, namespace) = (expand(name, in_name)?, expand(namespace, in_namespace)?);
    ensure!(is_subdomain(&name), "{name:?} is not a valid name");
    ensure!(is_label(&namespace) && namespace.len() <= 63, "{namespace:?} is not a valid namespace");
    Ok(SecretRef { name, namespace })
}

/// One pass: what a token stands for is never expanded again.
fn expand(template: &str, value_of: Tokens<'_, '_>) -> Result<String> {
    let mut pieces = template.split("${");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (token, rest) = piece.split_once('}').with_context(|| format!("{template:?} lacks a closing brace"))?;
        text += value_of(token).with_context(|| format!("${{{token}}} has no value here"))?;
        text += rest;
    }
    Ok(text)
}

fn is_label(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(allowed) && !text.starts_with('-') && !text.ends_with('-')
}

pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_label)
}

/// Whether `text` stays one piece of a request's path. Some kinds allow any such name.
pub(crate) fn is_path_segment(text: &str) -> bool {
    !matches!(text, "." | "..") && !text.contains(['/', '%', '?', '#'])
}
