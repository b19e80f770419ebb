package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
)

func (d podDraft) user() {
	user := &d.OCI.Process.User
	id := func(node *document.Node) uint32 {
		id, _ := format.ParseID(fmt.Sprint(d.integer(node)))
		return id
	}
	uid, gid := d.security("runAsUser"), d.security("runAsGroup")
	user.UID, user.GID = format.UnknownID, format.UnknownID
	d.Place(format.UserField+"/uid", positionIn(uid))
	d.Place(format.UserField+"/gid", positionIn(gid))
	imageUser, imageGroup, _ := strings.Cut(d.image.Get("User").String(), ":")
	imageUID, uidKnown := format.ParseID(cmp.Or(imageUser, "root"))
	imageGID, gidKnown := format.ParseID(imageGroup)
	switch {
	case uid != nil:
		user.UID = id(uid)
	case d.image != nil && uidKnown:
		user.UID = imageUID
	default:
		d.NotShown(control.UserNamed, positionIn(d.security("runAsNonRoot")),
			"with no runAsUser, the image decides who the task is")
	}
	switch {
	case gid != nil:
		user.GID = id(gid)
	case uid == nil && gidKnown:
		user.GID = imageGID
	case uid == nil && d.image == nil, user.UID == 0:
	default:
		d.NotShown(control.UserNamed, positionIn(uid),
			"with no runAsGroup the task gets the image's group for that uid, which is often 0")
		d.Refix("write `runAsGroup` in the securityContext, with a gid that is not 0", control.UserNamed)
	}
	shared := d.pod.spec.Get("securityContext")
	for _, group := range append(slices.Clone(d.list(shared.Get("supplementalGroups"))), shared.Get("fsGroup")) {
		if group.IsSet() {
			format.AppendAt(d.Draft, format.UserField+"/additionalGids", &user.AdditionalGids, id(group),
				group.Position)
		}
	}
	if shared.Get("supplementalGroupsPolicy").String() != "Strict" {
		d.Note(control.User,
			"without `supplementalGroupsPolicy: Strict`, the image's /etc/group can add groups, even 0")
	}
}

func (f *podFixer) user() {
	if !f.MayBeRoot() {
		return
	}
	isRoot := func(id *document.Node) bool { return f.integer(id) == 0 }
	gid := int64(f.Values().GID)
	given := format.FirstSet(f.spec.Get("securityContext", "runAsUser"),
		f.containers[0].Get("securityContext", "runAsUser"))
	if f.Class == nil && !isRoot(given) {
		gid = f.integer(given)
	}
	f.setSecurity(control.User, f.Values().UID, isRoot, "runAsUser")
	f.setSecurity(control.User, gid, isRoot, "runAsGroup")
}

var userRules = []rule{
	{checks: of(control.UserRootUser, control.UserNamed), says: "runAsUser must be set, and not to 0",
		loops: over(containers), holds: security("runAsUser") + ".orValue(0) > 0"},
	{checks: of(control.UserRootGroup, control.UserNamed), says: "runAsGroup must be set, and not to 0",
		loops: over(containers), holds: security("runAsGroup") + ".orValue(0) > 0"},
	{checks: of(control.UserRootGroup), says: "neither fsGroup nor an extra group may be 0",
		holds: "variables.pod.?securityContext.?fsGroup.orValue(1) != 0 &&\n" +
			"!(0 in variables.pod.?securityContext.?supplementalGroups.orValue([]))"},
}
