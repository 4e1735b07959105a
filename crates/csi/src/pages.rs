//! Listings that come a page at a time.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use tonic::Code;

use crate::v1::{ListSnapshotsRequest, ListVolumesRequest, list_snapshots_response, list_volumes_response};
use crate::{Driver, Failure, Rpc};

/// How often a listing begins again because the driver no longer knows its token.
const RESTARTS: u32 = 2;

pub trait Paged: Rpc + Clone {
    type Entry;

    fn starting_at(self, token: String) -> Self;

    /// The entries, and the token of the next page.
    fn open(page: Self::Reply) -> (Vec<Self::Entry>, String);
}

impl Paged for ListVolumesRequest {
    type Entry = list_volumes_response::Entry;

    fn starting_at(self, starting_token: String) -> Self {
        Self { starting_token, ..self }
    }

    fn open(page: Self::Reply) -> (Vec<Self::Entry>, String) {
        (page.entries, page.next_token)
    }
}

impl Paged for ListSnapshotsRequest {
    type Entry = list_snapshots_response::Entry;

    fn starting_at(self, starting_token: String) -> Self {
        Self { starting_token, ..self }
    }

    fn open(page: Self::Reply) -> (Vec<Self::Entry>, String) {
        (page.entries, page.next_token)
    }
}

impl Driver {
    /// Each page has a deadline of its own. As the specification warns, an entry can come more than once.
    pub async fn list<R: Paged>(&self, request: R, mut each: impl FnMut(R::Entry)) -> Result<(), Failure> {
        let (mut token, mut followed, hasher) = (String::new(), HashSet::new(), RandomState::new());
        let mut restarts = 0;
        loop {
            let (entries, next) = match self.call(request.clone().starting_at(token.clone())).await.done() {
                Err(failure) if failure.code == Code::Aborted && !token.is_empty() && restarts < RESTARTS => {
                    restarts += 1;
                    token.clear();
                    followed.clear();
                    continue;
                }
                page => R::open(page?),
            };
            entries.into_iter().for_each(&mut each);
            if next.is_empty() {
                return Ok(());
            }
            if !followed.insert(hasher.hash_one(&next)) {
                return Err(Failure::local(Code::Internal, "the driver's pages go round in a circle"));
            }
            token = next;
        }
    }
}
