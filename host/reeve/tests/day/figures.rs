//! Summaries of measurements.

/// By nearest rank.
pub fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100).max(1) - 1]
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = Vec::from_iter(values);
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
fn a_percentile_is_one_of_the_values() {
    let values = || (1..=20).rev().map(f64::from);
    assert_eq!([0, 50, 95, 100].map(|percent| percentile(values(), percent)), [1.0, 10.0, 19.0, 20.0]);
}
