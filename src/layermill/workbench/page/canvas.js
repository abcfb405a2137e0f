// The map. It shows the tiles that the server draws, and reports clicks and boxes in the frame's pixels.
import { leaflet as L } from "nicegui-leaflet";

const PIXELS = L.extend({}, L.CRS.Simple, { transformation: new L.Transformation(1, 0, 1, 0) });
const ZOOMS = { minZoom: -20, maxZoom: 6 };
const CLICK_REACH = 8;

const corners = ([left, top, right, bottom]) => L.latLngBounds([top, left], [bottom, right]);

const Labels = L.GridLayer.extend({
  createTile({ x, y, z }, done) {
    const tile = L.DomUtil.create("div", "texts");
    fetch(`labels/${this.options.number}/${z}/${x}/${y}`)
      .then((response) => response.json())
      .then((labels) => {
        for (const [left, top, text, ofPoint] of labels) {
          const label = L.DomUtil.create("span", ofPoint ? "" : "of-line", tile);
          label.textContent = text;
          Object.assign(label.style, { left: `${left}px`, top: `${top}px` });
        }
        done(null, tile);
      }, done);
    return tile;
  },
});

// A contour's figure gives way to any sounding that it would print over.
function clearOverprints(map) {
  const figures = [...map.querySelectorAll(".texts .of-line")];
  if (!figures.length) return;
  const soundings = [...map.querySelectorAll(".texts span:not(.of-line)")].map((text) => text.getBoundingClientRect());
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const covers = figures.map((text) => text.getBoundingClientRect()).map((box) => soundings.some((other) => meet(box, other)));
  figures.forEach((text, at) => (text.style.visibility = covers[at] ? "hidden" : ""));
}

export default {
  template: `
    <div class="canvas" :data-drawn="drawn">
      <div ref="map" class="map"></div>
      <div v-if="swipe !== null" class="divider" :style="{ left: 100 * split + '%' }"
           @pointerdown="$event.target.setPointerCapture($event.pointerId)" @pointermove="slide"></div>
    </div>`,
  props: { side: Number, layers: Array, home: Array, highlights: Array, swipe: Number, boxes: String, hovers: Boolean },
  // `drawn` lists the painters on view once all their tiles are in.
  data: () => ({ split: 0.5, drawn: "" }),
  watch: {
    layers: { handler: "showLayers", flush: "post" },
    highlights: "showHighlights",
    swipe: "clip",
    split: "clip",
  },
  mounted() {
    const still = { fadeAnimation: false, attributionControl: false, doubleClickZoom: false, boxZoom: false, keyboard: false };
    this.map = L.map(this.$refs.map, { crs: PIXELS, zoomSnap: 0.25, inertiaMaxSpeed: 1200, ...ZOOMS, ...still });
    this.shown = new Map();
    this.outlines = L.layerGroup().addTo(this.map);
    this.map.on("move resize", this.clip).on("moveend", this.remember).on("click", this.click).on("mousemove", this.hover);
    this.map.on("zoomend", () => clearOverprints(this.$refs.map));
    this.$refs.map.addEventListener("pointerdown", this.startBox, true);
    new ResizeObserver(() => this.map.invalidateSize()).observe(this.$el);
    this.showLayers();
    this.showHighlights();
  },
  methods: {
    showLayers() {
      if (!this.placed && this.layers.length) this.place();
      const wanted = new Set(this.layers.map((layer) => layer.number));
      for (const [number, entry] of this.shown) {
        if (!wanted.has(number)) {
          entry.grids.forEach((grid) => grid.remove());
          this.shown.delete(number);
        }
      }
      this.layers.forEach((layer) => this.showLayer(layer));
      this.clip();
      this.settle();
    },
    // A layer's old tiles stay until all the new ones are in, so the map never flickers.
    showLayer({ number, order, painter, opacity, labels }) {
      const pane = `layer${number}`;
      const { style } = this.map.getPane(pane) ?? this.map.createPane(pane);
      Object.assign(style, { zIndex: 200 + order, opacity });
      const entry = this.shown.get(number) ?? { grids: [], style };
      this.shown.set(number, Object.assign(entry, { order }));
      if (entry.painter === painter) return;
      entry.painter = painter;
      const options = { pane, number, painter, tileSize: this.side, updateWhenZooming: false, ...ZOOMS };
      const grids = [L.tileLayer("tiles/{number}/{painter}/{z}/{x}/{y}", options), ...(labels ? [new Labels(options)] : [])];
      for (const grid of grids) {
        grid.on("loading load", () => queueMicrotask(this.settle)).addTo(this.map);
        if (entry.grids.length) grid.getContainer().style.visibility = "hidden";
      }
      entry.grids.push(...grids);
    },
    settle() {
      let waiting = false;
      for (const entry of this.shown.values()) {
        const latest = entry.grids.filter((grid) => grid.options.painter === entry.painter);
        if (latest.some((grid) => grid.isLoading())) {
          waiting = true;
          continue;
        }
        entry.grids.filter((grid) => !latest.includes(grid)).forEach((grid) => grid.remove());
        latest.forEach((grid) => (grid.getContainer().style.visibility = ""));
        entry.grids = latest;
      }
      if (!waiting) clearOverprints(this.$refs.map);
      this.drawn = waiting ? "" : this.layers.map((layer) => layer.painter).join(" ");
    },
    showHighlights() {
      this.outlines.clearLayers();
      const pointToLayer = (_, at) => L.circleMarker(at, { radius: 13 });
      for (const stroke of [{ color: "#000", weight: 5 }, { color: "#0ff", weight: 2, className: "highlight" }]) {
        const style = { fill: false, ...stroke };
        L.geoJSON(this.highlights, { style, pointToLayer, interactive: false }).addTo(this.outlines);
      }
    },
    // The view is kept in the address, so a reload returns to it.
    place() {
      this.map.invalidateSize();
      this.placed = true;
      const [zoom, x, y] = location.hash.slice(1).split("/").map(parseFloat);
      if (Number.isFinite(zoom + x + y)) this.map.setView([y, x], zoom);
      else this.map.fitBounds(corners(this.home), { maxZoom: 3, padding: [20, 20] });
    },
    remember() {
      const { lat, lng } = this.map.getCenter();
      history.replaceState(history.state, "", `#${this.map.getZoom()}/${lng.toFixed(2)}/${lat.toFixed(2)}`);
    },
    go(bounds, maxZoom) {
      this.map.fitBounds(corners(bounds), { maxZoom, padding: [8, 8], animate: false });
    },
    clip() {
      if (!this.placed) return;
      const { x } = this.map.containerPointToLayerPoint([this.map.getSize().x * this.split, 0]);
      for (const { order, style } of this.shown.values()) {
        style.clip = this.swipe !== null && order > this.swipe ? `rect(-1e7px, 1e7px, 1e7px, ${x}px)` : "";
      }
    },
    slide(event) {
      if (!event.buttons) return;
      const { left, width } = this.$el.getBoundingClientRect();
      this.split = Math.min(Math.max((event.clientX - left) / width, 0.01), 0.99);
    },
    click({ originalEvent }) {
      if (this.boxed || !this.placed) return;
      // The second click of a double click ends a trace, and is no click of its own.
      if (originalEvent.detail > 1) return this.$emit("finish");
      const { lat, lng } = this.map.mouseEventToLatLng(originalEvent);
      this.$emit("pick", { x: lng, y: lat, reach: CLICK_REACH / 2 ** this.map.getZoom() });
    },
    hover({ latlng }) {
      if (this.hovers) this.$emit("hover", { x: latlng.lng, y: latlng.lat });
    },
    // `boxes` is "never", "shift" (while that key is down) or "always".
    startBox(down) {
      this.boxed = false;
      const wanted = this.boxes === "always" || (this.boxes === "shift" && down.shiftKey);
      if (!wanted || down.button || down.target.closest(".leaflet-control")) return;
      const start = this.map.mouseEventToLatLng(down);
      const box = L.rectangle([start, start], { color: "#0ff", weight: 2, interactive: false }).addTo(this.map);
      const stretch = (move) => box.setBounds([start, this.map.mouseEventToLatLng(move)]);
      const finish = (up) => {
        removeEventListener("pointermove", stretch);
        this.map.dragging.enable();
        const sides = stretch(up).remove().getBounds();
        this.boxed = Math.min(Math.abs(up.clientX - down.clientX), Math.abs(up.clientY - down.clientY)) > 3;
        const bounds = [sides.getWest(), sides.getSouth(), sides.getEast(), sides.getNorth()];
        if (this.boxed) this.$emit("box", { bounds });
      };
      this.map.dragging.disable();
      addEventListener("pointermove", stretch);
      addEventListener("pointerup", finish, { once: true });
    },
  },
};
