//! Loads, limits and calls WebAssembly components.
//!
//! Nothing of wasmtime, and no generated type, leaves this crate. Dropping a call's future cancels
//! the call, and discards its instance.

mod bindings;
mod builtins;
mod channel;
pub mod channel_manifest;
mod clock;
mod engine;
mod error;
mod filter;
mod host;
mod limits;
mod manifest;
mod plugin;
mod stacks;
mod tool;
mod worker;

pub use builtins::{Builtin, builtins};
pub use channel::{
    Action, Channel, ChannelError, ChannelInput, Frame, Outgoing, Received, Service, ServiceError,
    ServiceRequest, ServiceResponse,
};
pub use channel_manifest::{ChannelManifest, HeaderTemplate, Scheme, Signature, Style};
pub use engine::{Runtime, Shape};
pub use error::{Fault, LoadError};
pub use filter::Filter;
pub use limits::COMPONENT_BYTES;
pub use manifest::{Import, Manifest, Requests, World};
pub use tool::{Device, Offered, Tool};
pub use worker::Worker;
