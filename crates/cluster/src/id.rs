//! The identity of one object.

use std::fmt;
use std::rc::Rc;

/// Namespace, name and UID, in one allocation that caches and queues share.
///
/// The text is `namespace/name/uid`. No part can hold a slash, so all objects of one name sort together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(Rc<str>);

impl Id {
    pub fn new(namespace: &str, name: &str, uid: &str) -> Self {
        Self(format!("{namespace}/{name}/{uid}").into())
    }

    /// Empty for a cluster-wide object.
    pub fn namespace(&self) -> &str {
        self.part(0)
    }

    pub fn name(&self) -> &str {
        self.part(1)
    }

    pub fn uid(&self) -> &str {
        self.part(2)
    }

    /// The identity of whichever object has this name. It sorts before each of them.
    pub fn without_uid(&self) -> Self {
        Self::new(self.namespace(), self.name(), "")
    }

    /// For use as an index key.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Sorts before every other.
    pub(crate) fn first() -> Self {
        Self("".into())
    }

    fn part(&self, index: usize) -> &str {
        self.0.splitn(3, '/').nth(index).unwrap_or_default()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            "" => f.write_str(self.name()),
            namespace => write!(f, "{namespace}/{}", self.name()),
        }
    }
}
