use proptest::{
    collection::vec,
    prelude::*,
    sample::subsequence,
    test_runner::{Config, RngSeed},
};
use reeve_protocol::*;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub fn key(seed: u8) -> SecretKey {
    SecretKey::from_seed([seed; 32])
}

pub fn device() -> PublicKey {
    key(0).public()
}

pub fn limits() -> impl Strategy<Value = Limits> {
    let number = || prop_oneof![0..10u64, any::<u64>(), Just(u64::MAX)];
    (subsequence(Right::ALL.to_vec(), 0..=Right::ALL.len()), number(), number()).prop_map(
        |(rights, budget, expires)| Limits { rights: rights.into_iter().collect(), budget, expires },
    )
}

/// Those of a root and of at least one link.
pub fn lineage() -> impl Strategy<Value = Vec<Limits>> {
    vec(limits(), 2..=MAX_LINKS)
}

pub fn component(name: &str) -> Component {
    Component { name: name.into(), digest: Digest::of(name).to_string() }
}

/// The grant after each step. `holder` gives the seed of each step's key.
pub fn grants(task: &str, lineage: &[Limits], holder: impl Fn(usize) -> u8) -> Vec<Grant> {
    let root =
        Root::new(format!("grt_{task}"), &device(), task.into(), key(holder(0)).public(), lineage[0].clone());
    let mut all = vec![Grant::new(Chain::issue(&key(0), &root), key(holder(0)))];
    for (step, limits) in lineage.iter().enumerate().skip(1) {
        all.push(all[step - 1].narrow(limits.clone(), component("tool"), key(holder(step))));
    }
    all
}

pub fn distinct(step: usize) -> u8 {
    step as u8 + 1
}

pub fn request() -> Request {
    let action = Action::Write { path: "周五.txt".into(), bytes: Blob(vec![0, 255, 7]) };
    Request {
        id: "req_1".into(),
        action,
        taint: Taint::of(Role::Outsider, &Audience::Private("dm".into())),
        private_reads: 0,
    }
}
