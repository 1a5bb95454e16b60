//! A grid of coloured cells, each with its figure, above the colour scale.

use plotters::{prelude::*, style::text_anchor::HPos};

use super::canvas::{Area, Drawn, Heading, INK, MARGIN, MUTED, WIDTH, panel, text, text_width};
use crate::Metric;

const LEFT: i32 = 76;
const TOP: i32 = 20;
const FOOT: i32 = 72;

/// The colours cover at least this factor, so that noise does not look like a pattern.
const MIN_COLOUR_RATIO: f64 = 1.5;

/// What the panels of one chart share.
pub struct HeatScale {
    /// The setting's name, and its values.
    pub columns: (&'static str, Vec<String>),
    pub rows: (&'static str, Vec<String>),
    pub span: (f64, f64),
    pub metric: Metric,
}

pub struct Cell {
    pub column: usize,
    pub row: usize,
    pub value: f64,
    pub spread: Option<String>,
}

pub fn heat_map(heading: Heading, scale: &HeatScale, cells: &[Cell]) -> String {
    let columns = scale.columns.1.len() as i32;
    let rows = scale.rows.1.len() as i32;
    let width = ((WIDTH - LEFT - MARGIN) / columns).max(3);
    let height = (160 / rows).clamp(36, 56);
    let centre = |column: i32, row: i32| (LEFT + column * width + width / 2, TOP + row * height + height / 2);
    let bottom = TOP + rows * height;
    panel(heading, &[], bottom + FOOT, &|area| {
        area.draw_text(scale.rows.0, &text(&MUTED, HPos::Right), (LEFT - 8, TOP - 8))?;
        for (row, name) in (0..).zip(&scale.rows.1) {
            area.draw_text(name, &text(&INK, HPos::Right), (LEFT - 8, centre(0, row).1))?;
        }
        area.draw_text(scale.columns.0, &text(&MUTED, HPos::Right), (LEFT - 8, bottom + 13))?;
        for (column, name) in (0..).zip(&scale.columns.1).step_by((36 / width + 1) as usize) {
            area.draw_text(name, &text(&INK, HPos::Center), (centre(column, 0).0, bottom + 13))?;
        }
        for cell in cells {
            let (x, y) = centre(cell.column as i32, cell.row as i32);
            let depth = scale.depth(cell.value);
            let corners = [(x - width / 2 + 1, y - height / 2 + 1), (x + width / 2 - 1, y + height / 2 - 1)];
            area.draw(&Rectangle::new(corners, scale.shade(depth).filled()))?;
            let style = text(if depth > 0.6 { &WHITE } else { &INK }, HPos::Center);
            let figure = scale.metric.format(cell.value);
            match &cell.spread {
                _ if text_width(&figure) > width => {}
                None => area.draw_text(&figure, &style, (x, y + 1))?,
                Some(spread) => {
                    area.draw_text(&figure, &style, (x, y - 6))?;
                    area.draw_text(&format!("±{spread}"), &style, (x, y + 9))?;
                }
            }
        }
        scale.draw_key(area, bottom + 46)
    })
}

impl HeatScale {
    fn ends(&self) -> (f64, f64) {
        let (low, high) = self.span;
        let widening = (MIN_COLOUR_RATIO * low / high).max(1.0).sqrt();
        (low / widening, high * widening)
    }

    /// Maps a value logarithmically to 0 for the lightest shade and 1 for the darkest.
    fn depth(&self, value: f64) -> f64 {
        let (low, high) = self.ends();
        (value / low).ln() / (high / low).ln()
    }

    /// Returns a shade of blue where more is better, and of orange where it is worse.
    fn shade(&self, depth: f64) -> RGBColor {
        let (light, dark) = if self.metric.higher_is_better() {
            ([0xe8, 0xf2, 0xfa], [0x05, 0x45, 0x85])
        } else {
            ([0xfe, 0xf1, 0xe0], [0xa3, 0x36, 0x03])
        };
        let channel = |index: usize| (f64::from(light[index]) + f64::from(dark[index] - light[index]) * depth) as u8;
        RGBColor(channel(0), channel(1), channel(2))
    }

    fn draw_key(&self, area: &Area, y: i32) -> Drawn {
        const STEPS: i32 = 16;
        const STEP_WIDTH: i32 = 10;
        let left = (LEFT + WIDTH - MARGIN - STEPS * STEP_WIDTH) / 2;
        for step in 0..STEPS {
            let x = left + step * STEP_WIDTH;
            let shade = self.shade(f64::from(step) / f64::from(STEPS - 1));
            area.draw(&Rectangle::new([(x, y - 5), (x + STEP_WIDTH + 1, y + 4)], shade.filled()))?;
        }
        let (low, high) = self.ends();
        area.draw_text(&self.metric.format(low), &text(&MUTED, HPos::Right), (left - 6, y))?;
        area.draw_text(
            &self.metric.format_with_unit(high),
            &text(&MUTED, HPos::Left),
            (left + STEPS * STEP_WIDTH + 7, y),
        )
    }
}
