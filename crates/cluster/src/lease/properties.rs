//! Real electors on a paused clock, against a model server that delays, refuses and loses requests.

use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use futures::future::join_all;
use fuzz::Rng;
use http::{Method, Request, Response};
use kube::client::Body;
use tokio::task::LocalSet;

use super::*;

const FAULTY_FOR: Duration = Duration::from_mins(3);
/// Long enough for the slowest request to land, and then for the Lease to expire a few times.
const CALM_FOR: Duration = Duration::from_mins(1);
/// With little room between the two limits, so that counting from the wrong moment shows.
const FLAGS: &str = "test --leader-election-lease-duration=11s --leader-election-renew-deadline=10.9s \
                     --leader-election-retry-period=2s";

struct Server {
    lease: Value,
    version: u64,
    random: Rng,
    calm_from: Instant,
}

impl Server {
    fn is_faulty(&mut self) -> bool {
        Instant::now() < self.calm_from && self.random.u8(..5) == 0
    }

    fn delay(&mut self) -> Duration {
        let longest = if self.is_faulty() { 12_000 } else { 50 };
        Duration::from_millis(self.random.u64(..longest))
    }

    fn answer(&mut self, method: &Method, mut sent: Value) -> Result<Value, u16> {
        if method == Method::GET {
            return Some(self.lease.clone()).filter(|lease| !lease.is_null()).ok_or(404);
        }
        if sent["metadata"]["resourceVersion"] != self.lease["metadata"]["resourceVersion"] {
            return Err(409);
        }
        self.version += 1;
        sent["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.lease = sent;
        if self.is_faulty() { Err(500) } else { Ok(self.lease.clone()) }
    }
}

/// Grants only `get`, `create` and `update` on the Lease.
async fn serve(server: Arc<Mutex<Server>>, request: Request<Body>) -> Result<Value, u16> {
    let (head, body) = request.into_parts();
    if !head.uri.path().contains("/leases") || (head.method == Method::GET && head.uri.path().ends_with("/leases")) {
        return Err(403);
    }
    let sent = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
    let [there, back] = [(); 2].map(|()| server.lock().unwrap().delay());
    sleep(there).await;
    let answer = server.lock().unwrap().answer(&head.method, sent);
    sleep(back).await;
    answer
}

fn api(server: Arc<Mutex<Server>>) -> Api {
    let service = tower::service_fn(move |request| {
        // A request takes effect even if its sender has given up on it.
        let answer = tokio::spawn(serve(server.clone(), request));
        async {
            let (code, body) = answer.await.unwrap().map_or_else(|code| (code, json!({"code": code})), |ok| (200, ok));
            Ok::<_, Infallible>(
                Response::builder().status(code).body(Body::from(body.to_string().into_bytes())).unwrap(),
            )
        }
    });
    Api::over(kube::Client::new(service, ""))
}

fn elector(api: Api, me: usize) -> Elector {
    #[derive(clap::Parser)]
    struct Options {
        #[command(flatten)]
        flags: ElectionFlags,
    }
    let Options { flags } = clap::Parser::parse_from(FLAGS.split(' '));
    let (events, now) = (Recorder::start(&api, "test".into()), Instant::now());
    let [namespace, name, label, me] = ["ns", "lease", "", &me.to_string()].map(String::from);
    Elector { api, events, flags, namespace, name, label, me, lease: Value::Null, changed_at: now, deadline: now }
}

/// While there are faults, a leader may also quit or freeze. A frozen one's fence stays as it was.
async fn replica(mut elector: Elector, mut random: Rng, calm_from: Instant, fence: &RefCell<Option<Fence>>) {
    loop {
        let won = elector.campaign().await;
        fence.replace(Some(won.clone()));
        let tenure = if Instant::now() < calm_from { random.u64(..30) } else { 1000 };
        let _ = timeout(Duration::from_secs(tenure), elector.hold(&won)).await;
        if random.bool() {
            sleep(Duration::from_secs(random.u64(..20))).await;
        }
        fence.take();
        elector.step_down(random.bool()).await;
    }
}

/// Returns how many fences are open at the end.
async fn observe(fences: &[RefCell<Option<Fence>>], until: Instant) -> usize {
    loop {
        let open = fences.iter().filter(|fence| fence.borrow().as_ref().is_some_and(Fence::is_open)).count();
        assert!(open <= 1, "two replicas may call the driver");
        if Instant::now() >= until {
            return open;
        }
        sleep(Duration::from_millis(200)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn at_most_one_replica_leads_and_one_does_once_the_faults_stop() {
    for mut random in fuzz::cases(15) {
        fastrand::seed(random.u64(..));
        let calm_from = Instant::now() + FAULTY_FOR;
        let server = Arc::new(Mutex::new(Server { lease: Value::Null, version: 0, random: random.fork(), calm_from }));
        let fences: [_; 3] = Default::default();
        let run = async {
            let start = |(me, fence)| replica(elector(api(server.clone()), me), random.fork(), calm_from, fence);
            tokio::select! {
                biased;
                open = observe(&fences, calm_from + CALM_FOR) => assert_eq!(open, 1),
                _ = join_all(fences.iter().enumerate().map(start)) => unreachable!("replicas run for ever"),
            }
        };
        LocalSet::new().run_until(run).await;
    }
}
