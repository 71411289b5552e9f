//! An instance made ahead of its call. An interpreter takes far longer to instantiate than to call.
//!
//! Only components with no start function get one. None of a spare's code has run, so it is as
//! fresh as any instance, and what it may do is settled when its call comes.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use wasmtime::Store;
use wasmtime::component::{Instance, InstancePre};

use super::guest::Guest;

type Made = Option<(Store<Guest>, Instance, OwnedSemaphorePermit)>;

#[derive(Default)]
pub struct Spare(Mutex<Option<JoinHandle<Made>>>);

impl Spare {
    /// Starts making one, unless there is one or `slots` has no room for it.
    pub fn prepare(
        &self,
        code: &InstancePre<Guest>,
        slots: &Arc<Semaphore>,
        placeholder: impl FnOnce() -> Guest,
    ) {
        if let spare @ None = &mut *self.0.lock()
            && let Ok(slot) = slots.clone().try_acquire_owned()
        {
            let (code, mut store) = (code.clone(), placeholder().into_store(code.engine()));
            *spare = Some(tokio::task::spawn_blocking(move || {
                let instance = futures::executor::block_on(code.instantiate_async(&mut store));
                instance.ok().map(|instance| (store, instance, slot))
            }));
        }
    }

    /// The caller must hold a slot of its own, as the spare gives up the one that it had.
    pub async fn take(&self) -> Option<(Store<Guest>, Instance)> {
        let making = self.0.lock().take()?;
        making.await.ok()?.map(|(store, instance, _)| (store, instance))
    }
}
