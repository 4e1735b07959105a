//! The kustomize block that makes the swap.

use std::collections::BTreeMap;

use serde::Serialize;

use super::identify::{Identity, split_image};
use super::workload::{Container, Workload};
use crate::program::Program;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub name: String,
    pub new_name: String,
    pub new_tag: &'static str,
}

/// An image that must stay, since kustomize would replace it in every container.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Withheld {
    pub name: String,
    pub needed_by: String,
}

#[derive(Default)]
struct Users {
    program: Option<Program>,
    objector: Option<String>,
}

/// By image name.
#[derive(Default)]
pub struct Swaps(BTreeMap<String, Users>);

impl Swaps {
    /// `ready` is what the container can be swapped for, if anything.
    pub fn note(&mut self, workload: &Workload, container: &Container, ready: Option<Identity>) {
        let users = self.0.entry(split_image(&container.image).0.into()).or_default();
        match ready {
            Some(Identity::Sidecar(program)) if *users.program.get_or_insert(program) == program => {}
            _ => users.objector = Some(format!("{workload}, container {}", container.name)),
        }
    }

    pub fn decide(self, registry: &str) -> (Vec<Image>, Vec<Withheld>) {
        let (mut images, mut withheld) = (Vec::new(), Vec::new());
        for (name, users) in self.0.into_iter().filter(|(name, _)| !name.is_empty()) {
            match (users.program.map(Program::upstream), users.objector) {
                (None, _) => {}
                (Some(_), Some(needed_by)) => withheld.push(Withheld { name, needed_by }),
                (Some((file, new_tag)), None) => {
                    images.push(Image {
                        name,
                        new_name: format!("{}/{file}", registry.trim_end_matches('/')),
                        new_tag,
                    });
                }
            }
        }
        (images, withheld)
    }
}
