//! An object's finalizers, which a patch of a custom kind can only replace as a whole.

use std::borrow::Cow;

use crate::markers::{BOUND_FINALIZER, CONTENT_FINALIZER, MEMBER_FINALIZER, SOURCE_FINALIZER};

/// Nearly every object has some of these, so they take no memory of their own.
const USUAL: [&str; 4] = [SOURCE_FINALIZER, BOUND_FINALIZER.0, CONTENT_FINALIZER.0, MEMBER_FINALIZER];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finalizers(Box<[Cow<'static, str>]>);

impl From<Vec<String>> for Finalizers {
    fn from(names: Vec<String>) -> Self {
        let share = |name: String| USUAL.into_iter().find(|usual| *usual == name).map_or(name.into(), Cow::Borrowed);
        Self(names.into_iter().map(share).collect())
    }
}

impl Finalizers {
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|present| present == name)
    }

    pub fn with<'a>(&'a self, names: &[&'a str]) -> Vec<&'a str> {
        self.0.iter().map(AsRef::as_ref).chain(names.iter().copied().filter(|name| !self.has(name))).collect()
    }

    pub fn without(&self, names: &[&str]) -> Vec<&str> {
        self.0.iter().map(AsRef::as_ref).filter(|name| !names.contains(name)).collect()
    }
}
