// The page's search, and the names that it writes beside the dots without overlap.

const STEP = 4 // pixels to a square of the bookkeeping
const LINE = 18 // the height of a name and the gap under it
const MOST_RINGS = 500
const pen = document.createElement("canvas").getContext("2d")
const states = new WeakMap()
let isDue = false

const fold = (text) => text.normalize("NFKC").toLowerCase()

function stateOf({dots}) {
  if (!states.has(dots)) {
    const keys = Array.from(dots.data_source.data.name, fold)
    states.set(dots, {keys, widths: [], query: "", matches: []})
  }
  return states.get(dots)
}

// Ring the names that hold the query, shortest first, and bring that first one into view.
function find(panel, query) {
  const state = stateOf(panel)
  const {keys} = state
  const {x, y} = panel.dots.data_source.data
  state.query = query
  state.matches = query ? [...keys.keys()].filter((row) => keys[row].includes(query)) : []
  state.matches.sort((a, b) => keys[a].length - keys[b].length)
  const rings = state.matches.slice(0, MOST_RINGS)
  panel.found.data = {x: rings.map((row) => x[row]), y: rings.map((row) => y[row])}
  const {x_range, y_range} = panel.plot
  const spots = [[x_range, x[rings[0]]], [y_range, y[rings[0]]]]
  if (spots.some(([range, at]) => at < range.min || at > range.max)) {
    for (const [range, at] of spots) {
      const half = (range.end - range.start) / 2
      range.setv({start: at - half, end: at + half})
    }
  }
}

// Write the names in view that have room: the matches of a search, or else the earliest rows.
function write(panel) {
  const {x_range, y_range, frame_width, frame_height} = panel.plot
  const {x, y, name} = panel.dots.data_source.data
  const {query, matches, widths} = stateOf(panel)
  const stride = Math.ceil(frame_width / STEP) + 1
  const taken = new Uint8Array(stride * (Math.ceil(frame_height / STEP) + 1))
  const data = {x: [], y: [], text: []}
  const [left, right, bottom, top] = [x_range.start, x_range.end, y_range.start, y_range.end]
  pen.font = panel.font
  for (const row of query ? matches : panel.are_named ? name.keys() : []) {
    const across = ((x[row] - left) / (right - left)) * frame_width
    const down = ((y[row] - top) / (bottom - top)) * frame_height
    if (across < 0 || across > frame_width || down < 0 || down > frame_height) continue
    const text = name[row].replace(/\s+/g, " ")
    const half = (widths[row] ??= pen.measureText(text).width) / 2 + 3
    const middle = Math.min(Math.max(across, half), frame_width - half)
    const foot = Math.max(down, LINE)
    const [first, last] = [middle - half, middle + half].map((at) => Math.floor(at / STEP))
    const starts = []
    for (let line = Math.floor((foot - LINE) / STEP); line <= foot / STEP; line++) {
      starts.push(line * stride)
    }
    const isTaken = (start) => taken.subarray(start + first, start + last + 1).includes(1)
    if (!text || first < 0 || starts.some(isTaken)) continue
    for (const start of starts) taken.fill(1, start + first, start + last + 1)
    data.x.push(left + (middle / frame_width) * (right - left))
    data.y.push(top + (foot / frame_height) * (bottom - top))
    data.text.push(text)
  }
  panel.written.data = data
}

// Written names move with a drag, so they need no second painting until it ends.
function isDragged(panel) {
  const {x_range, document} = panel.plot
  const state = stateOf(panel)
  const [before, span] = [state.span, x_range.end - x_range.start]
  state.span = span
  return document.interactive_duration() >= 0 && Math.abs(span / before - 1) < 1e-6
}

export default ({panels, search, status, summary}) => {
  if (isDue) return
  isDue = true
  requestAnimationFrame(() => {
    const query = fold(search.value_input.trim())
    for (const panel of panels) {
      const isNew = query != stateOf(panel).query
      if (isNew) find(panel, query)
      if (!isDragged(panel) || isNew) write(panel)
    }
    const count = stateOf(panels[0]).matches.length
    status.text = query ? `${count.toLocaleString("en")} found; ${summary}` : summary
    isDue = false
  })
}
