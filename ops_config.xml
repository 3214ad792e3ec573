<?xml version="1.0" encoding="UTF-8"?>
<!-- The demo's domain. docs/configuration.md describes every element. -->
<root>
  <ops_config type="DefaultOPSConfigImpl">
    <domains>
      <element type="Domain">
        <domainID>FooDomain</domainID>
        <domainAddress>234.5.6.8</domainAddress>
        <!-- Loopback keeps all traffic on this machine. To reach others, give an address or a subnet of this host. -->
        <localInterface>127.0.0.1</localInterface>
        <topics>

          <!-- The least that a topic needs. It travels on the domain's address. -->
          <element type="Topic">
            <name>FooTopic1</name>
            <dataType>foopackage.FooData</dataType>
            <port>7000</port>
          </element>

          <!-- A multicast group of its own. -->
          <element type="Topic">
            <name>FooTopic2</name>
            <dataType>foopackage.FooData</dataType>
            <address>234.5.6.9</address>
            <port>7001</port>
          </element>

          <!-- Shares FooTopic2's socket, and sets its own sample limit and buffers. -->
          <element type="Topic">
            <name>FooTopic3</name>
            <dataType>foopackage.FooData</dataType>
            <transport>multicast</transport>
            <address>234.5.6.9</address>
            <port>7001</port>
            <sampleMaxSize>60000</sampleMaxSize>
            <inSocketBufferSize>1000000</inSocketBufferSize>
            <outSocketBufferSize>1000000</outSocketBufferSize>
          </element>

          <!-- Stock OPS cannot read the two topics below, so they keep off the ports above. -->

          <!-- MessagePack, which any language reads without the IDL. -->
          <element type="Topic">
            <name>FooPacked</name>
            <dataType>foopackage.FooData</dataType>
            <port>7002</port>
            <encoding>msgpack</encoding>
          </element>

          <!-- Every subscriber gets every sample, once and in order. -->
          <element type="Topic">
            <name>FooReliable</name>
            <dataType>foopackage.FooData</dataType>
            <port>7003</port>
            <delivery>reliable</delivery>
          </element>

          <!-- The tracker of opsswarm (docs/swarm.md; its types are in services/swarm/idl): requests by multicast on a LAN, ... -->
          <element type="Topic">
            <name>SwarmRequests</name>
            <dataType>swarmmsg.TrackerRequest</dataType>
            <port>7010</port>
            <encoding>msgpack</encoding>
          </element>

          <!-- ... replies, each sent to its asker alone, ... -->
          <element type="Topic">
            <name>SwarmReplies</name>
            <dataType>swarmmsg.TrackerReply</dataType>
            <port>7011</port>
            <encoding>msgpack</encoding>
          </element>

          <!-- ... and requests by udp, across subnets. -->
          <element type="Topic">
            <name>SwarmRequestsUDP</name>
            <dataType>swarmmsg.TrackerRequest</dataType>
            <transport>udp</transport>
            <address>127.0.0.1</address>
            <port>7012</port>
            <encoding>msgpack</encoding>
          </element>

        </topics>
      </element>
    </domains>
  </ops_config>
</root>
