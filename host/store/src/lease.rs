//! Leases with fencing epochs: once one changes hands, its former holder can commit nothing under it.

use crate::{Error, Result, Txn};
use serde::{Deserialize, Serialize};

const TERM_MILLIS: u64 = 10_000;

/// Proof of a claim, to check in the commit that ends a slow piece of work.
#[derive(Clone, Debug)]
pub struct Lease {
    name: String,
    epoch: u64,
}

#[derive(Serialize, Deserialize)]
struct Record {
    holder: String,
    epoch: u64,
    expires: u64,
}

fn key(name: &str) -> String {
    format!("lease/{name}")
}

impl Txn<'_> {
    /// Takes or extends the lease as part of this commit.
    pub async fn claim(&mut self, name: &str) -> Result<Lease> {
        let exclusive = self.db.store.is_exclusive();
        let (epoch, lasts) = match self.get::<Record>(&key(name)).await? {
            None => (1, false),
            Some(ours) if ours.holder == self.db.holder => {
                (ours.epoch, exclusive || ours.expires > self.now + TERM_MILLIS / 2)
            }
            Some(theirs) if exclusive || theirs.expires <= self.now => (theirs.epoch + 1, false),
            Some(_) => return Err(Error::Held(name.into())),
        };
        if !lasts {
            let record = Record { holder: self.db.holder.clone(), epoch, expires: self.now + TERM_MILLIS };
            self.put(&key(name), &record);
        }
        Ok(Lease { name: name.into(), epoch })
    }

    /// Makes this commit depend on the lease never having changed hands.
    pub async fn check(&mut self, lease: &Lease) -> Result<()> {
        match self.get::<Record>(&key(&lease.name)).await? {
            Some(record) if record.holder == self.db.holder && record.epoch == lease.epoch => Ok(()),
            _ => Err(Error::Held(lease.name.clone())),
        }
    }

    /// Checks the lease, and gives it up in this commit.
    pub async fn release(&mut self, lease: &Lease) -> Result<()> {
        self.check(lease).await?;
        self.delete(&key(&lease.name));
        Ok(())
    }
}
