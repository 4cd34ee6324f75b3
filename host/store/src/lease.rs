//! Leases with fencing epochs: once one changes hands, its former holder can commit nothing under it.

use crate::{Db, Error, Range, Result, Txn};
use serde::{Deserialize, Serialize};

const LEASES: &str = "lease";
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
    format!("{LEASES}/{name}")
}

impl Db {
    /// Their names. In an exclusive store such a lease may still be in use, since nobody extends one there.
    pub async fn leases_lapsed_before(&self, time: u64) -> Result<Vec<String>> {
        let all = self.scan::<Record>(Range::below(LEASES, usize::MAX)).await?.into_iter();
        let lapsed = all.filter(|(_, record)| record.expires < time);
        Ok(lapsed.filter_map(|(key, _)| Some(key.split_once('/')?.1.into())).collect())
    }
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

    /// Takes the lease from whoever holds it, so that their work under it is not committed.
    pub fn revoke(&mut self, name: &str) {
        self.delete(&key(name));
    }

    /// Checks the lease, and gives it up in this commit.
    pub async fn release(&mut self, lease: &Lease) -> Result<()> {
        self.check(lease).await?;
        self.delete(&key(&lease.name));
        Ok(())
    }
}
