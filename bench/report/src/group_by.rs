//! Grouping that keeps the order of a plan, so that tables and charts show points as they were asked for.

/// Groups items by their key, in order of first appearance.
pub fn group_by<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut groups = hashlink::LinkedHashMap::<K, Vec<T>>::new();
    for item in items {
        let key = key(&item);
        match groups.get_mut(&key) {
            Some(group) => group.push(item),
            None => drop(groups.insert(key, vec![item])),
        }
    }
    groups.into_iter().collect()
}
