use crate::samples::*;
use proptest::{prelude::*, sample::Index};
use reeve_protocol::*;

/// One key throughout is the hard case: only the signatures' order then holds the chain together.
fn holder(is_shared: bool) -> impl Fn(usize) -> u8 {
    move |step| if is_shared { 1 } else { distinct(step) }
}

fn signed(task: &str, lineage: &[Limits], is_shared: bool) -> SignedRequest {
    let signed = grants(task, lineage, holder(is_shared)).pop().unwrap().sign(&request());
    assert_eq!(signed.verify(&device()).unwrap().1, request());
    signed
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn no_added_link_widens_a_grant(lineage in lineage()) {
        for (step, grant) in grants("a", &lineage, distinct).iter().enumerate() {
            let (verified, above) = (grant.chain().verify(&device()).unwrap(), &lineage[..=step]);
            let limits = verified.limits();
            for right in Right::ALL {
                prop_assert_eq!(limits.rights.contains(&right), above.iter().all(|link| link.rights.contains(&right)));
            }
            prop_assert_eq!(Some(limits.budget), above.iter().map(|link| link.budget).min());
            prop_assert_eq!(Some(limits.expires), above.iter().map(|link| link.expires).min());
        }
    }

    #[test]
    fn an_altered_chain_fails(lineage in lineage(), shared: bool, part: Index, place: Index, bit in 0..7u8, in_text: bool) {
        let mut signed = signed("a", &lineage, shared);
        let at = part.index(lineage.len() + 1);
        let part = signed.chain.0.get_mut(at).unwrap_or(&mut signed.request);
        if in_text {
            let mut characters: Vec<_> = part.text.chars().collect();
            let character = place.get_mut(&mut characters);
            *character = char::from_u32(u32::from(*character) ^ (1 << bit)).unwrap();
            part.text = characters.into_iter().collect();
        } else {
            *place.get_mut(&mut part.signature.0) ^= 1 << bit;
        }
        prop_assert!(signed.verify(&device()).is_err());
    }

    #[test]
    fn a_reordered_or_repeated_chain_fails(lineage in lineage(), shared: bool, first: Index, distance: Index) {
        let (signed, length) = (signed("a", &lineage, shared), lineage.len());
        let (mut swapped, mut repeated, at) = (signed.clone(), signed.clone(), first.index(length));
        swapped.chain.0.swap(at, (at + 1 + distance.index(length - 1)) % length);
        repeated.chain.0.insert(at, signed.chain.0[at].clone());
        prop_assert!(swapped.chain.verify(&device()).is_err() && repeated.chain.verify(&device()).is_err());
    }

    #[test]
    fn a_spliced_chain_fails_even_between_the_same_holders(lineage in lineage(), shared: bool, cut: Index) {
        let (mut ours, theirs) = (signed("a", &lineage, shared), signed("b", &lineage, shared));
        let cut = 1 + cut.index(lineage.len());
        ours.chain.0[..cut].clone_from_slice(&theirs.chain.0[..cut]);
        prop_assert!(ours.verify(&device()).is_err());
    }

    #[test]
    fn a_shortened_chain_fails(lineage in lineage(), shared: bool, start: Index, length: Index) {
        let mut signed = signed("a", &lineage, shared);
        let start = start.index(lineage.len());
        signed.chain.0.drain(start..=start + length.index(lineage.len() - start));
        prop_assert!(signed.verify(&device()).is_err());
    }

    #[test]
    fn a_holder_cannot_shed_the_links_that_bind_it(lineage in lineage(), kept: Index) {
        let mut chain = signed("a", &lineage, false).chain;
        chain.0.truncate(1 + kept.index(lineage.len() - 1));
        let own = || key(distinct(lineage.len() - 1));
        let shed = Grant::new(chain, own());
        prop_assert!(shed.sign(&request()).verify(&device()).is_err());
        prop_assert!(shed.narrow(lineage[0].clone(), component("tool"), own()).chain().verify(&device()).is_err());
    }

    /// The daemon charges each request to these ids, so siblings draw on one budget.
    #[test]
    fn siblings_name_the_same_ancestors_even_after_a_renewal(lineage in lineage(), renewed in limits()) {
        let ids = |lineage: &[Limits], tool| {
            let parent = grants("a", &lineage[..lineage.len() - 1], distinct).pop().unwrap();
            let child = parent.narrow(lineage[lineage.len() - 1].clone(), component(tool), key(99));
            child.chain().verify(&device()).unwrap().links().iter().map(|(id, _)| id.clone()).collect::<Vec<_>>()
        };
        let (mut one, mut two) = (ids(&lineage, "one"), ids(&[&[renewed], &lineage[1..]].concat(), "two"));
        prop_assert_ne!(one.pop(), two.pop());
        prop_assert_eq!(one, two);
    }
}

#[test]
fn a_signature_serves_one_purpose() {
    let limits = Limits { rights: Right::ALL.into(), budget: 1, expires: 1 };
    let Signed { text, signature } = grants("a", &[limits], distinct)[0].chain().0[0].clone();
    assert!(!Frozen(text.clone()).is_countersigned(&device(), &signature));
    let Decision::Countersign { signature, .. } = Frozen(text.clone()).countersign(&key(0)) else { panic!() };
    assert_eq!(
        Chain(vec![Signed { text, signature }]).verify(&device()).unwrap_err(),
        Invalid::Signature("the grant")
    );
}
