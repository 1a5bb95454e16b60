//! Tables as kafka-transactions.sh and kafka-metadata-quorum.sh print them: each cell is padded to its column's width,
//! and followed by a tab.

use std::io::{self, Write};

use logwheel_report::printable;

pub fn print<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<_> = std::iter::once(headings.map(str::to_owned)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let mut out = io::BufWriter::new(io::stdout().lock());
    for row in &rows {
        for (cell, width) in row.iter().zip(widths) {
            write!(out, "{cell:width$}\t")?;
        }
        writeln!(out)?;
    }
    out.flush()
}
