//! Compiles `proto/`, and derives from the same descriptors what must never be printed.

use std::fmt::Write as _;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use prost_reflect::{DescriptorPool, FieldDescriptor, MessageDescriptor, MethodDescriptor};

const PROTO_DIR: &str = "../../proto";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed={PROTO_DIR}");
    let mut compiler = protox::Compiler::new([PROTO_DIR])?;
    compiler.include_imports(true).open_files(["csi.proto", "registration.proto"])?;
    let pool = compiler.descriptor_pool();
    let sensitive: Vec<_> = pool.all_messages().filter(|message| message.fields().any(|f| is_sensitive(&f))).collect();

    tonic_prost_build::configure()
        .build_client(false)
        .generate_default_stubs(true)
        .btree_map(".")
        .skip_debug(sensitive.iter().map(|message| format!(".{}", message.full_name())))
        .compile_fds(compiler.file_descriptor_set())?;

    let mut code = String::new();
    for message in &sensitive {
        write_debug(&mut code, message)?;
    }
    for method in unary_methods(&pool) {
        write_rpc(&mut code, &method)?;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo sets OUT_DIR")?);
    Ok(fs::write(out.join("derived.rs"), code)?)
}

fn unary_methods(pool: &DescriptorPool) -> Vec<MethodDescriptor> {
    let methods = pool.services().flat_map(|service| service.methods().collect::<Vec<_>>());
    methods.filter(|method| !method.is_server_streaming()).collect()
}

/// The specification calls mount flags sensitive, but does not mark them.
fn is_sensitive(field: &FieldDescriptor) -> bool {
    field.name() == "mount_flags" || is_secret(field)
}

fn is_secret(field: &FieldDescriptor) -> bool {
    field.options().extensions().any(|(option, _)| option.full_name() == "csi.v1.csi_secret")
}

fn rust_path(message: &MessageDescriptor) -> String {
    let module = match (message.package_name(), message.parent_message()) {
        ("pluginregistration", _) => "registration",
        (_, Some(parent)) if parent.name() == "VolumeCapability" => "v1::volume_capability",
        _ => "v1",
    };
    format!("crate::{module}::{}", message.name())
}

fn write_debug(code: &mut String, message: &MessageDescriptor) -> Result<()> {
    writeln!(code, "impl Debug for {} {{", rust_path(message))?;
    writeln!(code, "fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {{")?;
    write!(code, "f.debug_struct({:?})", message.name())?;
    for field in message.fields() {
        let name = field.name();
        let value = if is_sensitive(&field) { format!("Hidden(self.{name}.len())") } else { format!("self.{name}") };
        write!(code, ".field({name:?}, &{value})")?;
    }
    Ok(writeln!(code, ".finish() }} }}")?)
}

fn write_rpc(code: &mut String, method: &MethodDescriptor) -> Result<()> {
    let (name, request) = (method.name(), method.input());
    let reads_only = ["Get", "List", "Probe", "Validate"].iter().any(|word| name.contains(word));
    writeln!(code, "impl Rpc for {} {{ type Reply = {};", rust_path(&request), rust_path(&method.output()))?;
    writeln!(code, "const PATH: &'static str = \"/{}/{name}\";", method.parent_service().full_name())?;
    writeln!(code, "const MUTATES: bool = {};", !reads_only)?;
    write!(code, "fn sensitive(&self) -> Sensitive {{ Sensitive::default()")?;
    for field in request.fields() {
        if is_secret(&field) {
            write!(code, ".with_secrets(&self.{})", field.name())?;
        } else if field.kind().as_message().is_some_and(|kind| kind.name() == "VolumeCapability") {
            write!(code, ".with_mount_flags(self.{}.as_slice())", field.name())?;
        }
    }
    Ok(writeln!(code, " }} }}")?)
}
