//! One watch for each collection, however many caches follow it.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::client::{Collection, Seen};
use crate::{Api, ApiError, Backoff};

const BACKOFF: Backoff = Backoff { start: Duration::from_millis(250), max: Duration::from_secs(10) };
/// For a watch that the work can do without.
const OPTIONAL_BACKOFF: Backoff = Backoff { start: Duration::from_secs(5), max: Duration::from_mins(5) };
/// A watch that lasts this long is healthy, and has caught up.
const STEADY: Duration = Duration::from_secs(1);

pub(super) trait Follower {
    /// Called before the list is asked for.
    fn list_begins(&self);
    fn list_ended(&self, version: &str);
    /// Returns the object's version, unless it cannot be decoded.
    fn take(&self, seen: &Seen) -> Option<String>;
    /// Whether changes may be going unseen.
    fn set_behind(&self, is_behind: bool);
    /// Whether the watch only saves time, so that its failures are not worth a warning.
    fn is_optional(&self) -> bool;
}

#[derive(Default)]
pub(crate) struct Feeds(RefCell<HashMap<Collection, Weak<Feed>>>);

/// The watch ends when the last cache lets go of this.
#[derive(Default)]
pub(super) struct Feed {
    followers: Rc<Followers>,
    task: RefCell<Option<AbortOnDropHandle<()>>>,
}

#[derive(Default)]
struct Followers(RefCell<Vec<Weak<dyn Follower>>>);

impl Feeds {
    /// Caches keep too little to fill a newcomer, so the watch starts again with a list. That waits for `turn`,
    /// unless others follow too.
    pub(super) fn join(
        &self,
        api: &Api,
        collection: Collection,
        follower: Weak<dyn Follower>,
        turn: Option<CancellationToken>,
    ) -> Rc<Feed> {
        let mut feeds = self.0.borrow_mut();
        feeds.retain(|_, feed| feed.strong_count() > 0);
        let turn = turn.filter(|_| !feeds.contains_key(&collection));
        let feed = feeds.get(&collection).and_then(Weak::upgrade).unwrap_or_default();
        feeds.insert(collection.clone(), Rc::downgrade(&feed));
        feed.followers.add(follower);
        let task = spawn_local(follow(api.clone(), collection, feed.followers.clone(), turn));
        feed.task.replace(Some(AbortOnDropHandle::new(task)));
        feed
    }
}

impl Followers {
    fn add(&self, follower: Weak<dyn Follower>) {
        let mut all = self.0.borrow_mut();
        all.retain(|other| other.strong_count() > 0);
        all.push(follower);
    }

    fn each(&self, action: impl Fn(&dyn Follower)) {
        self.0.borrow().iter().filter_map(Weak::upgrade).for_each(|follower| action(&*follower));
    }

    fn take(&self, seen: &Seen) -> Option<String> {
        self.0.borrow().iter().filter_map(Weak::upgrade).fold(None, |version, follower| follower.take(seen).or(version))
    }

    fn are_optional(&self) -> bool {
        self.0.borrow().iter().filter_map(Weak::upgrade).all(|follower| follower.is_optional())
    }
}

async fn follow(api: Api, collection: Collection, followers: Rc<Followers>, turn: Option<CancellationToken>) {
    OptionFuture::from(turn.map(CancellationToken::cancelled_owned)).await;
    let (mut version, mut failures) = (None, 0);
    loop {
        let result = match &mut version {
            None => list(&api, &collection, &followers).await.map(|listed| version = Some(listed)),
            Some(version) => watch(&api, &collection, version, &followers, &mut failures).await,
        };
        let Err(error) = result else { continue };
        followers.each(|follower| follower.set_behind(true));
        // A watch can resume only after a broken connection. Listing afresh also serves where only lists are allowed.
        version = version.filter(|_| !error.was_answered());
        let optional = followers.are_optional();
        let level = if optional || error.is_expired() { log::Level::Debug } else { log::Level::Warn };
        log::log!(level, err:% = error; "Cannot follow {}; trying again", collection.kind.plural);
        sleep(if optional && !error.is_expired() { OPTIONAL_BACKOFF } else { BACKOFF }.delay(failures)).await;
        failures += 1;
    }
}

async fn watch(
    api: &Api,
    collection: &Collection,
    version: &mut String,
    followers: &Followers,
    failures: &mut u32,
) -> Result<(), ApiError> {
    let take = |seen: Seen| followers.take(&seen);
    let mut events = std::pin::pin!(collection.watch(api, version, &take));
    if let Ok(ending) = timeout(STEADY, &mut events).await {
        if ending.is_ok() {
            sleep(BACKOFF.start).await;
        }
        return ending;
    }
    *failures = 0;
    followers.each(|follower| follower.set_behind(false));
    events.await
}

async fn list(api: &Api, collection: &Collection, followers: &Followers) -> Result<String, ApiError> {
    followers.each(|follower| follower.list_begins());
    // Checking the text once is quicker than checking each string in it.
    let mut take = |json: &[u8]| {
        let text = str::from_utf8(json).map_or_else(|_| String::from_utf8_lossy(json), Cow::Borrowed);
        followers.take(&Seen::Present(&text));
    };
    let version = collection.list(api, &mut take).await?;
    followers.each(|follower| follower.list_ended(&version));
    followers.each(|follower| follower.set_behind(false));
    Ok(version)
}
