//! The sweep as an SVG: three panels over one logarithmic axis of rates.

use crate::sweep::Point;

const PANEL_WIDTH: f64 = 300.0;
const LEFT: f64 = 48.0;
const RIGHT: f64 = 280.0;
const TOP: f64 = 44.0;
const BOTTOM: f64 = 220.0;
const RATES_MARKED: [u32; 5] = [1, 5, 20, 100, 400];
const GRID_LINES: u32 = 4;

pub fn draw(points: &[Point]) -> String {
    let panels = [
        panel(0, "Mean batch size", points, |point| point.batch_size),
        panel(1, "Seconds per decision", points, |point| point.per_decision),
        panel(2, "Median wait, seconds", points, |point| point.median_wait),
    ];
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 900 270' width='900' height='270' \
         font-family='sans-serif' font-size='12' fill='#333'>\n\
         <title>The Router's batches as arrivals rise, with a scripted model</title>\n\
         <rect width='900' height='270' fill='white'/>\n{}</svg>\n",
        panels.concat()
    )
}

fn panel(place: u8, title: &str, points: &[Point], value: fn(&Point) -> f64) -> String {
    let step = round_up(points.iter().map(value).fold(0.0, f64::max) / f64::from(GRID_LINES));
    let highest_rate = f64::from(RATES_MARKED[RATES_MARKED.len() - 1]);
    let x = |rate: u32| LEFT + (RIGHT - LEFT) * f64::from(rate).log(highest_rate);
    let y = |value: f64| BOTTOM - (BOTTOM - TOP) * value / (step * f64::from(GRID_LINES));
    let label = |x: f64, y: f64, anchor: &str, text: &str| {
        format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{text}</text>")
    };

    let mut parts = vec![
        format!("<g transform='translate({})'>", f64::from(place) * PANEL_WIDTH),
        format!("<text x='{LEFT}' y='24' font-weight='bold'>{title}</text>"),
        label((LEFT + RIGHT) / 2.0, BOTTOM + 38.0, "middle", "Triggers a minute"),
    ];
    for level in (0..=GRID_LINES).map(|line| step * f64::from(line)) {
        parts.push(format!("<path d='M{LEFT} {:.1}H{RIGHT}' stroke='#ddd'/>", y(level)));
        parts.push(label(LEFT - 8.0, y(level) + 4.0, "end", &(level as f32).to_string()));
    }
    parts.extend(RATES_MARKED.map(|rate| label(x(rate), BOTTOM + 18.0, "middle", &rate.to_string())));
    let dots: Vec<_> = points.iter().map(|point| (x(point.rate), y(value(point)))).collect();
    let line: Vec<_> = dots.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
    parts.push(format!(
        "<polyline points='{}' fill='none' stroke='#1f62b0' stroke-width='2'/>",
        line.join(" ")
    ));
    parts.extend(dots.iter().map(|(x, y)| format!("<circle cx='{x:.1}' cy='{y:.1}' r='3' fill='#1f62b0'/>")));
    parts.join("\n") + "\n</g>\n"
}

/// To a step that reads well on an axis.
fn round_up(value: f64) -> f64 {
    let decade = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0]
        .map(|digit| digit * decade)
        .into_iter()
        .find(|step| *step >= value)
        .unwrap_or(10.0 * decade)
}
