export const stock = (item, crates) => ({ item, left: 12 * crates });
