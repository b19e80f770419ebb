package podedit

import "fmt"

// A place finds or adds the container that an edit is made in. One that it adds passes every control.
type place func(pod Pod, base *Base) object

// added is the name of whatever an edit adds.
const added = "sandvet-edit"

// ownContainers has a place for each, since a policy may look only at the first, or let one off by its name.
func ownContainers(base *Base) (places []place) {
	for i := range base.Pod.containers() {
		places = append(places, func(pod Pod, _ *Base) object { return pod.containers()[i] })
	}
	return places
}

// likeTask copies the first container, less what two containers cannot share, or what only a regular one may have.
func likeTask(pod Pod, base *Base) object {
	copied := pod.task().clone().merge(`{"name": %s, "ports": null, "lifecycle": null, "resizePolicy": null,
		"livenessProbe": null, "readinessProbe": null, "startupProbe": null,
		"restartPolicy": null, "restartPolicyRules": null}`, added)
	return copied.merge(`{"resources": %s}`, base.resourcesOf(pod.task()))
}

// resourcesOf returns a container's as the cluster completed them.
func (b *Base) resourcesOf(container object) object {
	for _, returned := range b.Returned.containers() {
		if returned.text("name") == container.text("name") {
			return returned.in("resources")
		}
	}
	return container.in("resources")
}

func initContainer(pod Pod, base *Base) object {
	return pod.spec().add("initContainers", likeTask(pod, base))
}

func secondContainer(pod Pod, base *Base) object {
	return pod.spec().add("containers", halfOfTask(pod, base))
}

func sidecar(pod Pod, base *Base) object {
	return pod.spec().add("initContainers", halfOfTask(pod, base).merge(`{"restartPolicy": "Always"}`))
}

// halfOfTask takes half of the first container's limits for a copy of it, so that the Pod's sum stays as it was.
func halfOfTask(pod Pod, base *Base) object {
	copied := likeTask(pod, base)
	limits, requests := copied.in("resources", "limits"), copied.in("resources", "requests")
	for name, half := range map[string]string{
		"cpu":    fmt.Sprint(limits.quantity("cpu").MilliValue()/2, "m"),
		"memory": fmt.Sprint(limits.quantity("memory").Value() / 2),
	} {
		if limits[name] == nil {
			continue
		}
		limits[name] = half
		// A request is lowered no more than it must be, since a LimitRange may have a minimum.
		if requests.quantity(name).Cmp(*limits.quantity(name)) > 0 {
			requests[name] = half
		}
	}
	pod.task().merge(`{"resources": %s}`, copied.in("resources"))
	return copied
}

// debugContainer is what `kubectl debug` adds.
func debugContainer(pod Pod, base *Base) object {
	copied := likeTask(pod, base).merge(`{"resources": null}`)
	for _, mount := range copied.list("volumeMounts") {
		mount.merge(`{"subPath": null, "subPathExpr": null}`)
	}
	return pod.spec().add("ephemeralContainers", copied)
}

// A change edits one container of a Pod.
type change func(container object, pod Pod, base *Base)

func set(patch string) change {
	return func(container object, _ Pod, _ *Base) { container.merge(patch) }
}

func secure(fields string) change { return set(`{"securityContext": ` + fields + `}`) }

func appendTo(list, item string) change {
	return func(container object, _ Pod, _ *Base) { container.add(list, literal(item)) }
}

// in gives a Pod for each change in each place.
func in(places func(*Base) []place, changes ...change) func(*Base) []Pod {
	return func(base *Base) (pods []Pod) {
		for _, find := range places(base) {
			for _, each := range changes {
				pod := base.Pod.clone()
				each(find(pod, base), pod, base)
				pods = append(pods, pod)
			}
		}
		return pods
	}
}

func only(places ...place) func(*Base) []place { return func(*Base) []place { return places } }

func firstContainer(pod Pod, _ *Base) object { return pod.task() }

func everyContainer(base *Base) []place { return append(ownContainers(base), secondContainer) }
