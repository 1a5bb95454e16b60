//! Arranges a sweep in panels and lines, so that each panel stays readable.

use crate::{Labels, Point, group_by::group_by};

/// More lines than this cannot be told apart by colour.
pub const MAX_LINES: usize = 8;

/// Beyond this many lines, a further setting gets panels and not lines.
const COMFORTABLE_LINES: usize = 6;

pub struct Panel<'a> {
    /// The settings that all of its lines share, and other panels do not.
    pub label: String,
    pub lines: Vec<Line<'a>>,
}

pub struct Line<'a> {
    pub label: String,
    /// A label has the same colour in every panel.
    pub colour: usize,
    pub points: Vec<&'a Point>,
}

/// Points that differ only in the settings `along` make a line. Targets share a panel before other settings do.
pub fn arrange<'a>(points: &[&'a Point], along: &[&str]) -> Vec<Panel<'a>> {
    let labels = Labels::of(points.iter().copied()).without(along);
    let mut by_line = Labels { varying: Vec::new(), ..labels.clone() };
    let mut by_panel = by_line.clone();
    let (target, settings): (Vec<_>, Vec<_>) = labels.varying.iter().partition(|name| *name == crate::settings::TARGET);
    for name in target.into_iter().chain(settings) {
        let wider = by_line.clone().with(std::slice::from_ref(name));
        if by_line.varying.is_empty() || wider.group(points).len() <= COMFORTABLE_LINES {
            by_line = wider;
        } else {
            by_panel.varying.push(name.clone());
        }
    }

    let order: Vec<String> = by_line.group(points).into_iter().map(|(label, _)| label).collect();
    let mut panels = Vec::new();
    for (label, points) in by_panel.group(points) {
        let lines = by_line.group(&points).into_iter().map(|(label, points)| {
            let colour = order.iter().position(|known| *known == label).unwrap_or_default();
            Line { label: labels.with_ack_wait(&label, &points), colour, points }
        });
        let batches = group_by(lines, |line| line.colour / MAX_LINES);
        panels.extend(batches.into_iter().map(|(_, lines)| Panel { label: label.clone(), lines }));
    }
    panels
}
