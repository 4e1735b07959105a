//! CSI forbids a caller to retry what the driver has said that it does not implement.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tonic::Code;
use tower::ServiceExt;

use crate::Failure;
use crate::layers::{Call, Reply, Stack};

/// A driver that refuses more than this many requests is asked each of them once more.
const MOST_REMEMBERED: usize = 10_000;

/// The answers on one connection. They are kept by request, as a driver may implement a call for some volumes only.
#[derive(Clone, Default)]
pub(crate) struct Unimplemented {
    answers: Arc<Mutex<HashMap<u64, Failure>>>,
    hasher: RandomState,
}

impl Unimplemented {
    pub async fn ask_once(self, call: Call, inner: Stack) -> Reply {
        let request = self.hasher.hash_one((call.path, &call.body));
        if let Some(answer) = self.answers().get(&request) {
            return Err(answer.clone());
        }
        match inner.oneshot(call).await {
            Err(mut answer) if answer.code == Code::Unimplemented => {
                answer.message += " (not asked again until the driver restarts)";
                let mut answers = self.answers();
                if answers.len() == MOST_REMEMBERED {
                    answers.clear();
                }
                answers.insert(request, answer.clone());
                Err(answer)
            }
            reply => reply,
        }
    }

    fn answers(&self) -> MutexGuard<'_, HashMap<u64, Failure>> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
