//! A CSI driver whose backend is a ledger.
//!
//! Its points are `before` and `after` the effect of each method. As in a real backend, a call runs on when its
//! caller hangs up.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use csi::v1::controller_server::{Controller, ControllerServer};
use csi::v1::identity_server::{Identity, IdentityServer};
use csi::v1::node_server::{Node, NodeServer};
use csi::v1::{self, Topology, Volume, controller_service_capability, list_volumes_response, plugin_capability};
use csi::{Capability, Code, Rpc, Service};
use tokio::net::UnixListener;
use tokio::sync::oneshot;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response, Status};

use crate::Faults;

/// What the driver is and holds. Tests read and change it freely.
pub struct Backend {
    pub name: String,
    pub ready: bool,
    pub has_topology: bool,
    pub capabilities: Vec<Capability>,
    pub node_topology: Option<Topology>,
    pub free_bytes: i64,
    /// The text of scripted failures.
    pub complaint: String,
    /// Applied to each reply to `CreateVolume`.
    pub spoil: fn(&mut Volume),
    pub volumes: BTreeMap<String, Volume>,
    /// Volume and node IDs.
    pub published: BTreeSet<(String, String)>,
    calls: Vec<Box<dyn Any + Send>>,
}

pub struct ScriptedDriver {
    pub socket: PathBuf,
    pub faults: Arc<Faults<Code>>,
    backend: Arc<Mutex<Backend>>,
    stop: Mutex<Option<(oneshot::Sender<()>, std::thread::JoinHandle<()>)>>,
}

impl ScriptedDriver {
    pub fn new(name: &str, socket: PathBuf) -> Self {
        use Capability as C;
        let backend = Backend {
            name: name.into(),
            ready: true,
            has_topology: false,
            capabilities: vec![
                C::CreateDeleteVolume,
                C::PublishUnpublishVolume,
                C::CreateDeleteSnapshot,
                C::CloneVolume,
                C::ModifyVolume,
                C::SingleNodeMultiWriter,
            ],
            node_topology: None,
            free_bytes: 100 << 30,
            complaint: "scripted failure".into(),
            spoil: |_| {},
            volumes: BTreeMap::new(),
            published: BTreeSet::new(),
            calls: Vec::new(),
        };
        let driver =
            Self { socket, faults: Arc::default(), backend: Arc::new(Mutex::new(backend)), stop: Mutex::default() };
        driver.start();
        driver
    }

    pub fn start(&self) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let incoming = UnixListenerStream::new(runtime.block_on(async { UnixListener::bind(&self.socket) }).unwrap());
        let (server, (stop, stopped)) =
            (Server { backend: self.backend.clone(), faults: self.faults.clone() }, oneshot::channel());
        let thread = std::thread::spawn(move || {
            let router = tonic::transport::Server::builder()
                .add_service(IdentityServer::new(server.clone()))
                .add_service(ControllerServer::new(server.clone()))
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

    pub fn backend(&self) -> MutexGuard<'_, Backend> {
        self.backend.lock().unwrap()
    }

    pub fn volume_ids(&self) -> Vec<String> {
        self.backend().volumes.keys().cloned().collect()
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
}

type Reply<T> = Result<Response<T>, Status>;

impl Server {
    async fn handle<R>(&self, request: Request<R>, effect: fn(&mut Backend, R) -> R::Reply) -> Reply<R::Reply>
    where
        R: Rpc<Reply: Send> + Clone + Send + 'static,
    {
        let (Self { backend, faults }, request) = (self.clone(), request.into_inner());
        let work = move || {
            let method = R::PATH.rsplit('/').next().unwrap();
            let pass = |when| {
                faults
                    .pass(&format!("{when} {method}"))
                    .map_err(|code| Status::new(code, &backend.lock().unwrap().complaint))
            };
            backend.lock().unwrap().calls.push(Box::new(request.clone()));
            pass("before")?;
            let reply = effect(&mut backend.lock().unwrap(), request);
            pass("after").map(|()| Response::new(reply))
        };
        tokio::task::spawn_blocking(work).await.map_err(|error| Status::unavailable(error.to_string()))?
    }
}

#[tonic::async_trait]
impl Identity for Server {
    async fn probe(&self, request: Request<v1::ProbeRequest>) -> Reply<v1::ProbeResponse> {
        self.handle(request, |backend, _| v1::ProbeResponse { ready: Some(backend.ready) }).await
    }

    async fn get_plugin_info(&self, request: Request<v1::GetPluginInfoRequest>) -> Reply<v1::GetPluginInfoResponse> {
        self.handle(request, |backend, _| v1::GetPluginInfoResponse {
            name: backend.name.clone(),
            ..Default::default()
        })
        .await
    }

    async fn get_plugin_capabilities(
        &self,
        request: Request<v1::GetPluginCapabilitiesRequest>,
    ) -> Reply<v1::GetPluginCapabilitiesResponse> {
        self.handle(request, |backend, _| {
            let services = [Service::ControllerService]
                .into_iter()
                .chain(backend.has_topology.then_some(Service::VolumeAccessibilityConstraints));
            let offer = |service: Service| {
                plugin_capability::Type::Service(plugin_capability::Service { r#type: service.into() })
            };
            v1::GetPluginCapabilitiesResponse {
                capabilities: services.map(|service| v1::PluginCapability { r#type: Some(offer(service)) }).collect(),
            }
        })
        .await
    }
}

#[tonic::async_trait]
impl Node for Server {
    async fn node_get_info(&self, request: Request<v1::NodeGetInfoRequest>) -> Reply<v1::NodeGetInfoResponse> {
        self.handle(request, |backend, _| v1::NodeGetInfoResponse {
            accessible_topology: backend.node_topology.clone(),
            ..Default::default()
        })
        .await
    }
}

#[tonic::async_trait]
impl Controller for Server {
    async fn controller_get_capabilities(
        &self,
        request: Request<v1::ControllerGetCapabilitiesRequest>,
    ) -> Reply<v1::ControllerGetCapabilitiesResponse> {
        self.handle(request, |backend, _| {
            let rpcs = backend
                .capabilities
                .iter()
                .map(|capability| controller_service_capability::Rpc { r#type: (*capability).into() });
            let offers = rpcs.map(|rpc| v1::ControllerServiceCapability {
                r#type: Some(controller_service_capability::Type::Rpc(rpc)),
            });
            v1::ControllerGetCapabilitiesResponse { capabilities: offers.collect() }
        })
        .await
    }

    async fn create_volume(&self, request: Request<v1::CreateVolumeRequest>) -> Reply<v1::CreateVolumeResponse> {
        self.handle(request, |backend, request| {
            let made = Volume {
                volume_id: format!("id-{}", request.name),
                capacity_bytes: request.capacity_range.unwrap_or_default().required_bytes,
                volume_context: [("pool".into(), "blue".into())].into(),
                content_source: request.volume_content_source,
                accessible_topology: request
                    .accessibility_requirements
                    .into_iter()
                    .flat_map(|wanted| wanted.preferred)
                    .take(1)
                    .collect(),
            };
            let mut volume = backend.volumes.entry(made.volume_id.clone()).or_insert(made).clone();
            (backend.spoil)(&mut volume);
            v1::CreateVolumeResponse { volume: Some(volume) }
        })
        .await
    }

    async fn delete_volume(&self, request: Request<v1::DeleteVolumeRequest>) -> Reply<v1::DeleteVolumeResponse> {
        self.handle(request, |backend, request| {
            backend.volumes.remove(&request.volume_id);
            v1::DeleteVolumeResponse {}
        })
        .await
    }

    async fn controller_publish_volume(
        &self,
        request: Request<v1::ControllerPublishVolumeRequest>,
    ) -> Reply<v1::ControllerPublishVolumeResponse> {
        self.handle(request, |backend, request| {
            backend.published.insert((request.volume_id, request.node_id));
            v1::ControllerPublishVolumeResponse { publish_context: [("device".into(), "/dev/xvdf".into())].into() }
        })
        .await
    }

    async fn controller_unpublish_volume(
        &self,
        request: Request<v1::ControllerUnpublishVolumeRequest>,
    ) -> Reply<v1::ControllerUnpublishVolumeResponse> {
        self.handle(request, |backend, request| {
            backend.published.remove(&(request.volume_id, request.node_id));
            v1::ControllerUnpublishVolumeResponse {}
        })
        .await
    }

    /// One volume to a page.
    async fn list_volumes(&self, request: Request<v1::ListVolumesRequest>) -> Reply<v1::ListVolumesResponse> {
        self.handle(request, |backend, request| {
            let mut rest = backend.volumes.range(request.starting_token..);
            let entry = rest.next().map(|(id, volume)| {
                let published_node_ids =
                    backend.published.iter().filter(|(volume, _)| volume == id).map(|(_, node)| node.clone()).collect();
                let status = list_volumes_response::VolumeStatus { published_node_ids, volume_condition: None };
                list_volumes_response::Entry { volume: Some(volume.clone()), status: Some(status) }
            });
            v1::ListVolumesResponse {
                entries: entry.into_iter().collect(),
                next_token: rest.next().map(|(id, _)| id.clone()).unwrap_or_default(),
            }
        })
        .await
    }

    async fn get_capacity(&self, request: Request<v1::GetCapacityRequest>) -> Reply<v1::GetCapacityResponse> {
        self.handle(request, |backend, _| v1::GetCapacityResponse {
            available_capacity: backend.free_bytes,
            ..Default::default()
        })
        .await
    }
}
