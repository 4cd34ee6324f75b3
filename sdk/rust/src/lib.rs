//! Write filters, channels, workers and tools for Reeve.
//!
//! A plugin is one type. It is deserialized from the plugin's settings, implements its world's
//! trait, and is named in that world's export macro. `docs/plugins.md` is the guide, and `wit/`
//! documents each field.

pub mod channel;
pub mod filter;
mod settings;
pub mod tool;
pub mod worker;

pub use bindings::reeve::plugin::types::{Audience, Author, Event, Item, Role, Trigger};
pub use settings::Problem;

/// What all worlds share. It is generated once, and each export macro adds it to its own part.
#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "
            package reeve:sdk;
            world shared {
                import reeve:plugin/types@0.1.0;
                import reeve:plugin/log@0.1.0;
                export reeve:plugin/setup@0.1.0;
            }",
        world: "reeve:sdk/shared",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_setup",
        additional_derives: [PartialEq, Eq],
    });
}

/// The host's log.
pub mod log {
    pub use crate::bindings::reeve::plugin::log::{Level, write};
}

/// Generates the rest of one world, and the `Export<T>` that joins it to a plugin's trait.
macro_rules! world {
    ($plugin:ident, $export_macro:tt, $wit:tt) => {
        #[doc(hidden)]
        pub mod bindings {
            wit_bindgen::generate!({
                path: "../../wit",
                inline: $wit,
                generate_all,
                pub_export_macro: true,
                export_macro_name: $export_macro,
                with: { "reeve:plugin/types@0.1.0": crate::bindings::reeve::plugin::types },
            });
        }

        #[doc(hidden)]
        pub struct Export<T>(std::marker::PhantomData<T>);

        impl<T: $plugin> crate::settings::setup::Guest for Export<T> {
            fn configure(settings: String) -> Result<(), crate::settings::setup::Problem> {
                crate::settings::configure(&settings, T::configure)
                    .map_err(|crate::Problem { path, message }| crate::settings::setup::Problem { path, message })
            }
        }
    };
}
pub(crate) use world;
