// Wraps a skill's exports. Left alone, an Error that is thrown from a
// function which returns a result is reported only as "expected a string".

/** @param {unknown} error */
function explain(error) {
  if (!(error instanceof Error) || "payload" in error) throw error;
  console.error(`${error}\n${error.stack}`);
  throw `${error}`;
}

/** @type {(item: any, owner?: unknown) => any} */
function guard(item, owner) {
  if (typeof item !== "function") {
    const members = Object.entries(item ?? {});
    // A name with a capital is a resource's class.
    const guarded = members.map(([name, it]) => [name, /^[a-z]/.test(name) ? guard(it, item) : it]);
    return item && Object.fromEntries(guarded);
  }
  return (/** @type {unknown[]} */ ...values) => {
    try {
      const result = item.apply(owner, values);
      return result instanceof Promise ? result.catch(explain) : result;
    } catch (error) {
      return explain(error);
    }
  };
}

export { guard };
