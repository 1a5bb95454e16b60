//! An entry is what one write puts into a journal file.
//!
//! It holds its header twice, then the batches, then a table of records and their XOR, and is padded to whole blocks.
//! So any one damaged byte can be repaired, and after more damage replay mostly knows which logs it has struck.

use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::{
    record::{RECORD_BYTES, Record},
    repair::repair_one_byte,
};

const HEADER_COPY_BYTES: usize = 36;
const HEADER_BYTES: usize = 2 * HEADER_COPY_BYTES;
/// Direct I/O needs its buffers to start at a multiple of this.
const MEMORY_ALIGNMENT: usize = 4 << 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct EntryHeader {
    /// A journal numbers its entries without gaps.
    pub sequence: u64,
    /// The entries up to this one had been written before this write began, so none of them can be torn.
    pub confirmed: u64,
    batch_bytes: u32,
    record_count: u32,
    batches_crc: u32,
    table_crc: u32,
}

/// Returns the size of an entry without its padding.
pub(super) fn entry_bytes(batch_bytes: usize, record_count: usize) -> usize {
    HEADER_BYTES + batch_bytes + (record_count + 1) * RECORD_BYTES
}

/// Returns an empty buffer that direct I/O accepts.
pub(super) fn aligned_buffer(capacity: usize) -> BytesMut {
    let mut buffer = BytesMut::with_capacity(capacity + MEMORY_ALIGNMENT);
    let padding = buffer.as_ptr().align_offset(MEMORY_ALIGNMENT);
    buffer.put_bytes(0, padding);
    buffer.advance(padding);
    buffer
}

fn xor_of(records: &[[u8; RECORD_BYTES]]) -> [u8; RECORD_BYTES] {
    records.iter().fold([0; RECORD_BYTES], |sum, record| std::array::from_fn(|place| sum[place] ^ record[place]))
}

pub(super) struct EntryBuilder {
    buffer: BytesMut,
    table: Vec<[u8; RECORD_BYTES]>,
}

impl EntryBuilder {
    /// The buffer must have room for the whole entry, since growing would move it.
    pub fn new(mut buffer: BytesMut) -> Self {
        buffer.clear();
        buffer.put_bytes(0, HEADER_BYTES);
        Self { buffer, table: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        entry_bytes(self.buffer.len() - HEADER_BYTES, self.table.len())
    }

    pub fn push(&mut self, record: Record, batches: &[impl AsRef<[u8]>]) {
        for batch in batches {
            self.buffer.extend_from_slice(batch.as_ref());
        }
        // A copy from the stack would wait until the batches had reached memory that is not in the CPU's cache.
        record.write_to(self.table.push_mut([0; RECORD_BYTES]));
    }

    pub fn finish(self, sequence: u64, confirmed: u64, salt: u32, block_bytes: usize) -> Bytes {
        let Self { mut buffer, table } = self;
        let header = EntryHeader {
            sequence,
            confirmed,
            batch_bytes: (buffer.len() - HEADER_BYTES) as u32,
            record_count: table.len() as u32,
            batches_crc: crc32c::crc32c(&buffer[HEADER_BYTES..]),
            table_crc: crc32c::crc32c(table.as_flattened()),
        };
        buffer[..HEADER_BYTES].copy_from_slice([header.to_bytes(salt); 2].as_flattened());
        buffer.extend_from_slice(table.as_flattened());
        buffer.extend_from_slice(&xor_of(&table));
        buffer.resize(buffer.len().next_multiple_of(block_bytes), 0);
        buffer.freeze()
    }
}

impl EntryHeader {
    fn to_bytes(self, salt: u32) -> [u8; HEADER_COPY_BYTES] {
        let mut bytes = [0; HEADER_COPY_BYTES];
        let (checked, crc) = bytes.split_at_mut(HEADER_COPY_BYTES - 4);
        let mut fields = &mut *checked;
        fields.put_u64(self.sequence);
        fields.put_u64(self.confirmed);
        for field in [self.batch_bytes, self.record_count, self.batches_crc, self.table_crc] {
            fields.put_u32(field);
        }
        crc.copy_from_slice(&crc32c::crc32c_append(salt, checked).to_be_bytes());
        bytes
    }

    /// Returns the header if an entry starts at the first of `bytes` and ends within them.
    pub fn parse(bytes: &[u8], salt: u32) -> Option<Self> {
        let parse_copy = |mut copy: &[u8]| {
            let crc = crc32c::crc32c_append(salt, &copy[..HEADER_COPY_BYTES - 4]);
            let header = Self {
                sequence: copy.get_u64(),
                confirmed: copy.get_u64(),
                batch_bytes: copy.get_u32(),
                record_count: copy.get_u32(),
                batches_crc: copy.get_u32(),
                table_crc: copy.get_u32(),
            };
            (copy.get_u32() == crc && header.sequence > 0 && header.bytes() <= bytes.len()).then_some(header)
        };
        bytes.get(..HEADER_BYTES)?.chunks_exact(HEADER_COPY_BYTES).find_map(parse_copy)
    }

    pub fn bytes(&self) -> usize {
        entry_bytes(self.batch_bytes as usize, self.record_count as usize)
    }

    /// Returns the batches of all records, one after another. `entry` starts with this header.
    pub fn batches(&self, entry: &Bytes) -> Bytes {
        entry.slice(HEADER_BYTES..HEADER_BYTES + self.batch_bytes as usize)
    }

    /// Returns `None` if the batches are beyond repair.
    pub fn valid_batches(&self, entry: &Bytes, records: &[Record]) -> Option<Bytes> {
        let batches = self.batches(entry);
        if crc32c::crc32c(&batches) == self.batches_crc {
            return Some(batches);
        }
        repair_one_byte(&batches, self.batches_crc, records).map(Bytes::from)
    }

    /// Returns `None` if more than one record is damaged.
    pub fn records(&self, entry: &[u8]) -> Option<Vec<Record>> {
        let (with_xor, _) = entry[HEADER_BYTES + self.batch_bytes as usize..self.bytes()].as_chunks();
        let mut table = with_xor[..self.record_count as usize].to_vec();
        let is_valid = |table: &[[u8; RECORD_BYTES]]| crc32c::crc32c(table.as_flattened()) == self.table_crc;
        if !is_valid(&table) {
            // The XOR shows which bits have changed, and the checksum in which record.
            let changed_bits = xor_of(with_xor);
            (0..table.len()).find(|&place| {
                table[place] = xor_of(&[with_xor[place], changed_bits]);
                let is_repaired = is_valid(&table);
                if !is_repaired {
                    table[place] = with_xor[place];
                }
                is_repaired
            })?;
        }
        Some(table.iter().map(Record::from_bytes).collect())
    }
}
