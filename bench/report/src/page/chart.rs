//! A chart, and the steps from points to its panels that all charts share.

use serde::Serialize;

use super::{
    draw::{self, Axis, Heading, Mark, Series, Style},
    panels::{self, Line},
};
use crate::{Metric, Point, Run, Second, statistics::span, units};

/// This limit keeps the page of a large sweep light. The tables hold every point.
const MAX_PANELS: usize = 12;
const MAX_STEPS: usize = 150;

pub const WHISKERS: &str = "Whiskers span the lowest and the highest run.";

/// Panels that share their axes.
#[derive(Serialize)]
pub struct Chart {
    id: &'static str,
    title: &'static str,
    caption: String,
    svgs: Vec<String>,
}

/// A chart's id for links, and its title.
#[derive(Clone, Copy)]
pub struct Name(pub &'static str, pub &'static str);

impl Name {
    pub fn chart<P>(
        self,
        caption: &str,
        panels: &[(String, P)],
        draw: impl Fn(Heading, &P) -> String,
    ) -> Option<Chart> {
        let Name(id, title) = self;
        let svgs = panels.iter().take(MAX_PANELS).map(|(subtitle, panel)| draw(Heading { title, subtitle }, panel));
        let caption = match panels.len() {
            0 => return None,
            1..=MAX_PANELS => caption.into(),
            all => format!("{caption} These are the first {MAX_PANELS} of {all} panels; the table has every point."),
        };
        Some(Chart { id, title, caption, svgs: svgs.collect() })
    }
}

pub fn over_time(
    name: Name,
    points: &[&Point],
    metric: Metric,
    unit: Unit,
    figure: fn(&Second) -> Option<f64>,
) -> Option<Chart> {
    let panels = series(points, &[], Style::Continuous, &|point| {
        let seconds = &median_run(point, metric).series;
        // A long run is thinned to the worst second of each stretch, so that a stall still shows.
        let badness = |figure: &f64| if metric.higher_is_better() { -figure } else { *figure };
        let step = |stretch: &[Second]| {
            let y = stretch.iter().filter_map(figure).max_by(|a, b| badness(a).total_cmp(&badness(b)))?;
            let first = stretch.first()?;
            let last = stretch.last()?;
            Some([first.start_secs, last.start_secs + last.secs].map(|x| Mark { x, y, span: None }))
        };
        seconds.chunks(seconds.len().div_ceil(MAX_STEPS).max(1)).filter_map(step).flatten().collect()
    });
    // Each step gives two marks, and a single step shows no change over time.
    if panels.iter().flat_map(|(_, series)| series).all(|series| series.marks.len() <= 2) {
        return None;
    }
    let x = Axis::from_zero("seconds", span(marks(&panels).map(|mark| mark.x))?.1, units::number);
    let caption = if points.iter().any(|point| median_run(point, metric).series.len() > MAX_STEPS) {
        "The median run of each point. Each step of a long run covers several seconds and shows the worst, not their mean."
    } else {
        "The median run of each point."
    };
    lines(name, caption, &panels, &x, unit)
}

fn median_run(point: &Point, metric: Metric) -> &Run {
    let mut runs: Vec<&Run> = point.runs.iter().collect();
    runs.sort_by(|a, b| metric.of(&a.measurement).unwrap_or(0.0).total_cmp(&metric.of(&b.measurement).unwrap_or(0.0)));
    runs[runs.len() / 2]
}

/// The title of an axis, and how its values are written.
pub type Unit<'a> = (&'a str, &'a dyn Fn(f64) -> String);

pub type Panels = [(String, Vec<Series>)];

pub fn series(
    points: &[&Point],
    along: &[&str],
    style: Style,
    marks: &dyn Fn(&Point) -> Vec<Mark>,
) -> Vec<(String, Vec<Series>)> {
    let series = |Line { label, colour, points }| {
        let mut marks: Vec<Mark> = points.into_iter().flat_map(marks).collect();
        if style == Style::Measured {
            marks.sort_by(|a, b| a.x.total_cmp(&b.x));
        }
        Series { label, colour, style, marks }
    };
    panels::arrange(points, along)
        .into_iter()
        .map(|panel| (panel.label, panel.lines.into_iter().map(series).collect()))
        .collect()
}

pub fn lines(name: Name, caption: &str, panels: &Panels, x: &Axis, (unit, format): Unit) -> Option<Chart> {
    let heights =
        marks(panels).flat_map(|mark| [mark.y].into_iter().chain(mark.span.into_iter().flat_map(<[f64; 2]>::from)));
    let y = Axis::fitting(unit, heights, format)?;
    name.chart(caption, panels, |heading, series| draw::lines(heading, x, &y, series))
}

pub fn mark(point: &Point, metric: Metric, x: f64) -> Option<Mark> {
    Some(Mark { x, y: metric.of(&point.summary)?, span: metric.span(point) })
}

pub fn marks(panels: &Panels) -> impl Iterator<Item = &Mark> {
    panels.iter().flat_map(|(_, series)| series).flat_map(|series| &series.marks)
}
