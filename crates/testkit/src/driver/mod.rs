//! A CSI driver whose backend is a ledger.
//!
//! Its points are `before` and `after` the effect of each method. As in a real backend, a call runs on when its
//! caller hangs up.

mod backend;

use std::any::Any;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

pub use backend::Backend;
use csi::v1::controller_server::{Controller, ControllerServer};
use csi::v1::group_controller_server::{GroupController, GroupControllerServer};
use csi::v1::identity_server::{Identity, IdentityServer};
use csi::v1::node_server::{Node, NodeServer};
use csi::{Code, Rpc, v1};
use tokio::net::UnixListener;
use tokio::sync::oneshot;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response, Status};

use crate::Faults;

type Effect<'a> = &'a mut dyn FnMut() -> Result<(), Code>;
type Wrapper = Box<dyn Fn(&dyn Any, &Mutex<Backend>, Effect) -> Result<(), Code> + Send + Sync>;

pub struct ScriptedDriver {
    pub socket: PathBuf,
    pub faults: Arc<Faults<Code>>,
    backend: Arc<Mutex<Backend>>,
    wrapper: Arc<OnceLock<Wrapper>>,
    stop: Mutex<Option<(oneshot::Sender<()>, std::thread::JoinHandle<()>)>>,
}

impl ScriptedDriver {
    pub fn new(name: &str, socket: PathBuf) -> Self {
        Self::serving(Arc::new(Mutex::new(Backend::new(name))), socket)
    }

    /// Another replica of the driver, with faults of its own.
    pub fn replica(&self, socket: PathBuf) -> Self {
        Self::serving(self.backend.clone(), socket)
    }

    fn serving(backend: Arc<Mutex<Backend>>, socket: PathBuf) -> Self {
        let driver = Self { socket, faults: Arc::default(), backend, wrapper: Arc::default(), stop: Mutex::default() };
        driver.start();
        driver
    }

    pub fn start(&self) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let incoming = UnixListenerStream::new(runtime.block_on(async { UnixListener::bind(&self.socket) }).unwrap());
        let (server, (stop, stopped)) = (
            Server { backend: self.backend.clone(), faults: self.faults.clone(), wrapper: self.wrapper.clone() },
            oneshot::channel(),
        );
        let thread = std::thread::spawn(move || {
            let router = tonic::transport::Server::builder()
                .add_service(IdentityServer::new(server.clone()))
                .add_service(ControllerServer::new(server.clone()))
                .add_service(GroupControllerServer::new(server.clone()))
                .add_service(NodeServer::new(server));
            runtime.spawn(router.serve_with_incoming(incoming));
            runtime.block_on(stopped).ok();
            runtime.shutdown_background();
        });
        *self.stop.lock().unwrap() = Some((stop, thread));
    }

    /// Breaks all connections, as a crash would.
    pub fn stop(&self) {
        if let Some((stop, thread)) = self.stop.lock().unwrap().take() {
            drop(stop);
            thread.join().unwrap();
            std::fs::remove_file(&self.socket).ok();
        }
    }

    /// From now on `wrapper` is given each request, and decides if and when its effect comes.
    pub fn wrap(
        &self,
        wrapper: impl Fn(&dyn Any, &Mutex<Backend>, Effect) -> Result<(), Code> + Send + Sync + 'static,
    ) {
        assert!(self.wrapper.set(Box::new(wrapper)).is_ok(), "it is wrapped already");
    }

    pub fn backend(&self) -> MutexGuard<'_, Backend> {
        self.backend.lock().unwrap()
    }

    pub fn volume_ids(&self) -> Vec<String> {
        self.backend().volumes.keys().cloned().collect()
    }

    pub fn snapshot_ids(&self) -> Vec<String> {
        self.backend().snapshots.keys().cloned().collect()
    }

    pub fn call_count(&self) -> usize {
        self.backend().calls.len()
    }

    pub fn calls<R: Clone + 'static>(&self) -> Vec<R> {
        self.backend().calls.iter().filter_map(|call| call.downcast_ref().cloned()).collect()
    }

    #[track_caller]
    pub fn wait_for_calls<R: Clone + 'static>(&self, count: usize) -> Vec<R> {
        let what = format!("the driver has had {count} of {}", std::any::type_name::<R>());
        crate::wait_for(&what, || Some(self.calls()).filter(|calls| calls.len() >= count))
    }
}

impl Drop for ScriptedDriver {
    fn drop(&mut self) {
        self.stop();
    }
}

#[derive(Clone)]
struct Server {
    backend: Arc<Mutex<Backend>>,
    faults: Arc<Faults<Code>>,
    wrapper: Arc<OnceLock<Wrapper>>,
}

type Reply<T> = Result<Response<T>, Status>;

impl Server {
    async fn handle<R>(
        &self,
        request: Request<R>,
        effect: fn(&mut Backend, R) -> Result<R::Reply, Code>,
    ) -> Reply<R::Reply>
    where
        R: Rpc<Reply: Send> + Clone + Send + 'static,
    {
        let traceparent = request.metadata().get("traceparent").map(|value| (R::PATH, value.to_str().unwrap().into()));
        self.backend.lock().unwrap().traceparents.extend(traceparent);
        let (Self { backend, faults, wrapper }, request) = (self.clone(), request.into_inner());
        let work = move || {
            let method = R::PATH.rsplit('/').next().unwrap();
            let mut reply = None;
            let mut act = || effect(&mut backend.lock().unwrap(), request.clone()).map(|made| reply = Some(made));
            backend.lock().unwrap().calls.push(Box::new(request.clone()));
            let result = faults
                .pass(&format!("before {method}"))
                .and_then(
                    |()| if let Some(wrapper) = wrapper.get() { wrapper(&request, &backend, &mut act) } else { act() },
                )
                .and_then(|()| faults.pass(&format!("after {method}")));
            // That a read finds nothing is no scripted failure.
            let text = |code| {
                if code == Code::NotFound && !R::MUTATES {
                    "no such thing".into()
                } else {
                    backend.lock().unwrap().complaint.clone()
                }
            };
            result.map_err(|code| Status::new(code, text(code)))?;
            Ok(Response::new(reply.expect("a call that succeeds has had its effect")))
        };
        tokio::task::spawn_blocking(work).await.map_err(|error| Status::unavailable(error.to_string()))?
    }
}

/// Hands each of these methods to the backend's of the same name.
macro_rules! serve {
    ($service:ident { $($method:ident($request:ident)),* $(,)? }) => {
        #[tonic::async_trait]
        impl $service for Server {
            $(async fn $method(&self, request: Request<v1::$request>) -> Reply<<v1::$request as Rpc>::Reply> {
                self.handle(request, Backend::$method).await
            })*
        }
    };
}

serve!(Identity {
    probe(ProbeRequest),
    get_plugin_info(GetPluginInfoRequest),
    get_plugin_capabilities(GetPluginCapabilitiesRequest),
});

serve!(Node {
    node_get_info(NodeGetInfoRequest),
    node_get_capabilities(NodeGetCapabilitiesRequest),
});

serve!(Controller {
    controller_get_capabilities(ControllerGetCapabilitiesRequest),
    create_volume(CreateVolumeRequest),
    delete_volume(DeleteVolumeRequest),
    controller_publish_volume(ControllerPublishVolumeRequest),
    controller_unpublish_volume(ControllerUnpublishVolumeRequest),
    controller_expand_volume(ControllerExpandVolumeRequest),
    controller_modify_volume(ControllerModifyVolumeRequest),
    controller_get_volume(ControllerGetVolumeRequest),
    list_volumes(ListVolumesRequest),
    get_capacity(GetCapacityRequest),
    create_snapshot(CreateSnapshotRequest),
    delete_snapshot(DeleteSnapshotRequest),
    list_snapshots(ListSnapshotsRequest),
});

serve!(GroupController {
    group_controller_get_capabilities(GroupControllerGetCapabilitiesRequest),
    create_volume_group_snapshot(CreateVolumeGroupSnapshotRequest),
    get_volume_group_snapshot(GetVolumeGroupSnapshotRequest),
    delete_volume_group_snapshot(DeleteVolumeGroupSnapshotRequest),
});
